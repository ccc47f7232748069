package secretscan_test

import (
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
)

func TestNames(t *testing.T) {
	for _, c := range []struct {
		names   string
		is, may bool
	}{
		{`OPENAI_APIKEY STORE_ACCESS_KEY GH_PAT HF_TOKEN apiKey x-api-key Authorization passwordValue awsSecretKey myapikey thesecretkey
			SSHPrivateKey db2Password credentials secrets DB_PASSWD KEY_PASSPHRASE open_ai_key pat`, true, true},
		{`HF_TOKEN_2 PGPASSWORD SECRET_KEY_BASE GH_PAT_WORK max_tokens eos_token_id use_credentials TOKENIZER_SECRET_2`, false, true},
		{`HOME PATH compat PATTERN_X TOKENIZERS_PARALLELISM AWS_ACCESS_KEY_ID HF_TOKEN_PATH SECRET_FILE CREDENTIALS_DIR key OLDPWD`, false, false},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if is, may := secretscan.IsSecretName(name), secretscan.MayHoldSecret(name); is != c.is || may != c.may {
				t.Errorf("%s: IsSecretName %v, MayHoldSecret %v", name, is, may)
			}
		}
	}
}

func TestGitCredentials(t *testing.T) {
	for name, want := range map[string]bool{"gh_token": true, "GITLAB_TOKEN": true, "SSH_AUTH_SOCK": true, "GIT_CONFIG_KEY_0": true, "HF_TOKEN": false, "GIT_DIR": false} {
		if secretscan.IsGitCredential(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	getenv := func(name string) string { return map[string]string{"GH_PAT": "own\n", "HF_TOKEN": "hub"}[name] }
	for value, want := range map[string]bool{"ghp_x": true, "github_pat_x": true, "glpat-x": true, "own": true, "hub": false, "": false, "xghp_": false} {
		if secretscan.IsGitToken(value, getenv) != want {
			t.Errorf("%q: want %v", value, want)
		}
	}
}
