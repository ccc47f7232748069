package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func TestWhichRewardsCount(t *testing.T) {
	t.Parallel()
	for rewards, want := range map[string]bool{
		`{"reward":0}`: true, `{"speed":2}`: true, `{"reward":1,"style":null}`: true,
		`{}`: false, `null`: false, `{"reward":NaN,"style":1}`: false, `{"reward":true}`: false, `{"style":"high"}`: false,
	} {
		result, err := harbor.ParseTrialResult([]byte(`{"agent_info":{},"verifier_result":{"rewards":` + rewards + `}}`))
		if err != nil || hasReward(result.Verifier) != want {
			t.Errorf("%s: want %v, %v", rewards, want, err)
		}
	}
}

func TestTheLimitOnAnException(t *testing.T) {
	t.Parallel()
	for past := range 2 {
		dir := t.TempDir()
		result := `{"agent_info":{},"exception_info":{"exception_type":"Boom","exception_message":"` + strings.Repeat("é", 300+past) + `\nmore"}}`
		clitest.Must(t, os.WriteFile(filepath.Join(dir, harbor.ResultName), []byte(result), 0o600))
		l := &Ledger{out: output.New("", nil, nil)}
		got := strings.TrimPrefix(l.judge(&trial{Trial: &plan.Trial{}}, &harbor.TrialLock{}, dir).Error(), "Boom: ")
		if utf8.RuneCountInString(got) != 300 || strings.Count(got, "[cut") != past {
			t.Errorf("%d characters became %q", 300+past, got)
		}
	}
}
