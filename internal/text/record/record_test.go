package record

import (
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestParse(t *testing.T) {
	for data, want := range map[string]string{
		`{"schema_version":"v2","n":7,"added_later":1}`: "",
		`{"schema_version":"v1","n":7}`:                 "",
		`{"schema_version":"v3","n":"seven"}`:           "version",
		`{"n":7}`:                                       "version",
		`{"schema_version":"v2","n":"seven"}`:           "malformed",
		`{"schema_version":"v2","n":7`:                  "malformed",
	} {
		var v struct{ N int }
		if err := Parse([]byte(data), &v, "malformed", "version", "v2", "v1"); fault.CodeOf(err) != want || err == nil && v.N != 7 {
			t.Errorf("%s: got %+v and %v, want %q", data, v, err, want)
		}
	}
}
