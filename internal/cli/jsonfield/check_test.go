package jsonfield

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestCheckPassesWhatPickFindsInAFullValue(t *testing.T) {
	type item struct {
		ID string `json:"id,omitempty"`
	}
	type report struct {
		item
		Items  []item            `json:"items"`
		One    *item             `json:"one,omitempty"`
		Labels map[string]string `json:"labels"`
		Raw    json.RawMessage   `json:"raw"`
		Time   time.Time         `json:"time"`
		Hidden string            `json:"-"`
	}
	full, err := json.Marshal(report{item{"a"}, []item{{"b"}}, &item{"c"}, map[string]string{"k": "v"}, json.RawMessage(`{"k":1}`), time.Time{}, "h"})
	if err != nil {
		t.Fatal(err)
	}
	const good, bad = "id items items.id items.0 items.0.id one.id labels.k raw.k time", "ID item id.x id. .id 0 items.x items.-1 items.0.0 one.0 time.wall Hidden -"
	for want, paths := range map[string]string{"": good, "no_such_field": bad} {
		for path := range strings.FieldsSeq(paths) {
			_, picked := Pick(full, path)
			if err := Check[*report](path); fault.CodeOf(err) != want || fault.CodeOf(picked) != want || err != nil && fault.KindOf(err) != fault.Misuse {
				t.Errorf("%q: Check says %v, and Pick %v", path, err, picked)
			}
		}
	}
}
