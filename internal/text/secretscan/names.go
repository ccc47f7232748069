package secretscan

import (
	"regexp"
	"slices"
	"strings"
)

// Words is the one list of words that mark a name as a secret's, as a regular expression in lower case.
const Words = `token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|private|secret)[_-]?key`

var (
	acronymEnd = regexp.MustCompile(`([A-Z]+)([A-Z][a-z])`)
	wordEnd    = regexp.MustCompile(`([a-z0-9])([A-Z])`)

	endsInWord = regexp.MustCompile(`^(?:authorization|credentials|secrets|password_value)$|(?:^|_)(?:` + Words + `|pat)$|(?:_ai_|api_?|secret_?)key$`)
	holdsWord  = regexp.MustCompile(Words + `|(?:^|_)pat_`)
	// These hold a word, and are no secret.
	harmlessWords = strings.NewReplacer("tokenizer", "-", "access_key_id", "-")
	pointsAtFile  = regexp.MustCompile(`_(?:file|path|dir)$`)
)

// IsSecretName reports whether a name says that its value is a secret: it ends in one of [Words], or in PAT,
// in any case and spelling. apiKey and GH_PAT do; max_tokens and eos_token_id do not.
// It is the test for refusing a key that a user typed.
func IsSecretName(name string) bool {
	snake := wordEnd.ReplaceAllString(acronymEnd.ReplaceAllString(name, "${1}_${2}"), "${1}_${2}")
	return endsInWord.MatchString(strings.ToLower(strings.ReplaceAll(snake, "-", "_")))
}

// MayHoldSecret widens [IsSecretName] to a word anywhere in the name, as in HF_TOKEN_2 or PGPASSWORD, unless the name points at a file.
// It is the test for searching or masking a variable's value, where a wrong guess costs little.
func MayHoldSecret(name string) bool {
	lower := harmlessWords.Replace(strings.ToLower(name))
	return holdsWord.MatchString(lower) && !pointsAtFile.MatchString(lower) || IsSecretName(name)
}

// GitTokenVariables are the variables whose value is a token of a Git host.
var GitTokenVariables = []string{
	"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_PAT", "GH_PAT",
	"GITLAB_TOKEN", "GL_TOKEN", "GITLAB_PRIVATE_TOKEN", "GITLAB_PAT", "CI_JOB_TOKEN",
}

// gitHelperVariables lead Git to a credential without holding one.
var gitHelperVariables = []string{"GIT_ASKPASS", "SSH_ASKPASS", "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND"}

// IsGitCredential reports whether a variable of that name, in any case, gives Git a credential or a configuration.
func IsGitCredential(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains(GitTokenVariables, name) || slices.Contains(gitHelperVariables, name) || strings.HasPrefix(name, "GIT_CONFIG")
}

var gitTokenPrefix = regexp.MustCompile(`^(?:gh[pousr]_|github_pat_|glpat-)`)

// IsGitToken reports whether value begins like a token of GitHub or GitLab, or is that of one of [GitTokenVariables].
func IsGitToken(value string, getenv func(string) string) bool {
	return gitTokenPrefix.MatchString(value) ||
		value != "" && slices.ContainsFunc(GitTokenVariables, func(name string) bool { return strings.TrimSpace(getenv(name)) == value })
}
