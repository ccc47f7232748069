package strictyaml

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

type order struct {
	Name   string            `json:"name" rule:"required form=word"`
	Size   string            `json:"size" rule:"default=small enum=small,large"`
	Tags   []string          `json:"tags" rule:"default=* min=1 unique filled"`
	Notes  map[string]string `json:"notes" rule:"filled"`
	Oven   oven              `json:"oven"`
	Spare  *oven             `json:"spare,omitempty"`
	Dishes []dish            `json:"dishes"`
}

type oven struct {
	Fuel  string  `json:"fuel" rule:"required shorthand"`
	Heat  int     `json:"heat" rule:"default=2 min=2 max=5"`
	Price Decimal `json:"price,omitempty" rule:"quoted above=0"`
}

func (*oven) Explain(f *Field) {
	if f.Name() == "gas" {
		f.Reject("is no longer sold")
	}
}

type dish struct{ Baked *oven }

func (d *dish) Choose(f *Field) any {
	if f.Key("fuel").Text() != "wood" {
		f.Reject("is raw")
		return nil
	}
	d.Baked = new(oven)
	return d.Baked
}

func TestRuleTags(t *testing.T) {
	dishes := func(n int) string { return "dishes: [" + strings.Repeat("{fuel: wood},", n) + "]" }
	for text, want := range map[string]string{
		"":                                      `{"name":"a","size":"small","tags":["*"],"notes":{},"oven":{"fuel":"","heat":2},"dishes":[]}`,
		"spare: null":                           `"heat":2},"dishes"`,
		"spare: coal":                           `"spare":{"fuel":"coal","heat":2}`,
		"oven: {fuel: a, heat: 5, price: '.1'}": `"oven":{"fuel":"a","heat":5,"price":"0.1"}`,
		dishes(maxMappings):                     `"dishes":[{"Baked":{"fuel":"wood","heat":2}},`,

		dishes(maxMappings + 1):       "f:2: dishes has 257 entries, and may have 256; ",
		"dishes:\n- fuel: wood\n- {}": "f:4: dishes[1] is raw; ",
		"size: huge":                  "f:2: size must be small or large; ",
		"size:":                       "f:2: size has no value; give it one, or remove the key",
		"tags: []":                    "f:2: tags must have at least 1 entry; ",
		"tags: [a, b, b]":             "f:2: tags[2] repeats entry 1; ",
		"tags: ['']":                  "f:2: tags[0] must not be empty; ",
		"notes: {'': a}":              `f:2: notes."" is an empty key; `,
		"oven: {}":                    "f:2: oven.fuel is required; ",
		"oven: {fule: a}":             "f:2: oven.fule is not a known field; did you mean fuel?",
		"oven: {fuel: a, fule: a}":    "f:2: oven.fule is not a known field; the fields here are fuel, heat, price",
		"oven: {fuel: a, gas: 1}":     "f:2: oven.gas is no longer sold; ",
		"oven: {fuel: a, heat: 1}":    "f:2: oven.heat must be at least 2; ",
		"oven: {fuel: a, heat: 6}":    "f:2: oven.heat must be at most 5; ",
		"oven: {fuel: a, price: '0'}": "f:2: oven.price must be more than 0; ",
		"oven: {fuel: a, price: 1}":   "f:2: oven.price must be a decimal in a string, so that it stays exact; put it in quotes",
		"!name: A":                    "f:1: name must be a word; ",
		"!size: large":                "f:1: name is required: a word; ",

		"notes: {" + strings.Repeat("k", 101) + ": 1}": "f:2: notes." + strings.Repeat("k", 100) + "… must be a string, and YAML reads this as an integer; put it in quotes",
	} {
		whole, alone := strings.CutPrefix(text, "!")
		if !alone {
			whole = "name: a\n" + text
		}
		doc, err := Parse("f", []byte(whole))
		if err != nil {
			t.Fatal(err)
		}
		var o order
		doc.Decode(&o, map[string]Form{"word": {regexp.MustCompile(`^[a-z]+$`), "a word"}})
		got, ok := "", false
		if doc.Err() == nil {
			asJSON, _ := json.Marshal(o)
			got, ok = string(asJSON), strings.Contains(string(asJSON), want)
		} else {
			got = doc.Err().Error() + "; " + doc.faults.Faults[0].Hint
			ok = got == want
		}
		if !ok {
			t.Errorf("%.60q gives\n%.200s, want\n%s", text, got, want)
		}
	}
}

func TestChildren(t *testing.T) {
	doc, _ := Parse("f", []byte("b: [x, y]\na: {c: z}"))
	var got []string
	for child := range doc.Root().Children() {
		for grandchild := range child.Children() {
			got = append(got, grandchild.String()+"="+grandchild.Text())
		}
	}
	for range doc.Root().Key("absent").Children() {
		t.Error("an absent field has a child")
	}
	if want := "b[0]=x b[1]=y a.c=z"; strings.Join(got, " ") != want || doc.Root().Key("b").Index(2).Given() {
		t.Errorf("got %v, want %s", got, want)
	}
}
