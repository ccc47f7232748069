package nfc

import (
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

func TestLongRunsOfMarks(t *testing.T) {
	acutes := strings.Repeat("\u0301", 40)
	for given, want := range map[string]string{ // as Python's unicodedata.normalize gives them
		"x" + acutes:            "x" + acutes,
		"e" + acutes:            "é" + acutes[2:],
		"x" + acutes + "\u0323": "x\u0323" + acutes,
		"a" + acutes + "\u0323": "\u1ea1" + acutes,
		"e\u034f" + acutes:      "e\u034f" + acutes,
	} {
		if got := String(given); got != want {
			t.Errorf("%+q gives %+q", given, got)
		}
	}
}

func TestShortTextAgreesWithTheLibrary(t *testing.T) {
	alphabet := []rune("aeouéÅ\u212b\u0301\u0308\u0304\u0323\u0328\u0344\u1100\u1161\u11a8\uac00\u0b47\u0b3e\u0958\u093c")
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text := make([]rune, random.IntN(8))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		if got, want := string(compose(decompose(string(text)))), norm.NFC.String(string(text)); got != want {
			t.Fatalf("%+q gives %+q, want %+q", string(text), got, want)
		}
	}
}
