package launch

import (
	"errors"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func TestWhereASecretComesFrom(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		forJob, own string
		typed       bool
		value, hint string
	}{
		{forJob: "job", own: "mine", value: "job"},
		{forJob: "job", own: "mine", typed: true, value: "mine"},
		{forJob: "job", typed: true, value: "job"},
		{own: "mine", hint: "add --secret KEY to send your own KEY"},
		{typed: true, hint: "export KEY=VALUE"},
		{hint: "export HARBOR_HF_JOB_KEY=VALUE; or export KEY=VALUE and add --secret KEY"},
		{own: "ghp_made-up", typed: true, hint: "no Job gets one"},
	} {
		from := SecretSource{Getenv: func(name string) string { return map[string]string{"HARBOR_HF_JOB_KEY": c.forJob, "KEY": c.own}[name] }}
		if c.typed {
			from.Own = []string{"KEY"}
		}
		secrets, err := from.Read([]plan.Job{{SecretNames: []string{"KEY"}}}, false)
		f, failed := errors.AsType[*fault.Error](err)
		if secrets["KEY"] != c.value || failed != (c.hint != "") || failed && !strings.HasPrefix(f.Hint, c.hint) {
			t.Errorf("%+v: got %v and %+v", c, secrets, f)
		}
	}
}
