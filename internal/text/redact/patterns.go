package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
)

// pathMask stands where a local path was.
const pathMask = "[path]"

const (
	secretName = `[\w.-]*(?:` + secretscan.Words + `|credentials|[_-]pat)`
	// A name may be quoted, also inside another string literal.
	assigns = `(?:\\?["'])?[ \t]*[:=][ \t]*`
	quoted  = `\\"(?:[^\\\n]|\\[^"\n])*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
)

// A rule masks what its pattern matches, but for the first group. The pattern runs only on text that holds a cue.
type rule struct {
	cues    []string // in lower case
	pattern *regexp.Regexp
}

var rules = []rule{
	{[]string{"-----begin "}, regexp.MustCompile(`(?s)()-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|\z)`)},
	{[]string{"env", "headers", "credential", "secrets"},
		regexp.MustCompile(`(?i)(\b(?:env|environ|environment|headers|credentials?|secrets)` + assigns + `)\{(?:` + quoted + `|[^}])*\}?`)},
	{[]string{"authorization", "cookie"}, regexp.MustCompile(`(?i)(\b(?:authorization|cookie)` + assigns + `)(?:` + quoted + `|[^\r\n]+)`)},
	{[]string{"bearer", "basic"}, regexp.MustCompile(`(\b(?:(?i:bearer)|Basic)[ \t]+)[\w.~+/=-]{8,}`)},
	{[]string{"://"}, regexp.MustCompile(`(://)[^\s/?#"']+(@)`)},
	{[]string{"token", "secret", "pass", "key", "credential", "_pat", "-pat"},
		regexp.MustCompile(`(?i)(\b` + secretName + assigns + `|--` + secretName + `[ \t]+)(?:` + quoted + `|["']?[^\s"']+)`)},
	{[]string{"eyj"}, regexp.MustCompile(`()\beyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*`)},
	{[]string{"sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "akia", "asia", "hf_", "aiza"},
		regexp.MustCompile(`(^|[^A-Za-z0-9]|\\[nrt])(?:sk-[\w-]{16,}|gh[opsur]_\w{16,}|github_pat_\w{16,}|glpat-[\w.-]{16,}|xox[a-z]-[\w-]{10,}|` +
			`(?:AKIA|ASIA)[A-Z0-9]{16}|hf_(?:oauth_|jwt_)?[A-Za-z0-9]{20,}|AIza[\w-]{30,})`)},
}

// Patterns masks what looks like a secret: PEM blocks, maps of headers or variables, Bearer and Basic values,
// the user information of URLs, assignments to secret-like names, JWTs, and tokens with a well-known prefix.
func Patterns(s string) string {
	lower := strings.ToLower(s)
	for _, r := range rules {
		if slices.ContainsFunc(r.cues, func(cue string) bool { return strings.Contains(lower, cue) }) {
			s = r.pattern.ReplaceAllString(s, "${1}"+Mask+"${2}")
		}
	}
	return s
}

var localPath = regexp.MustCompile(`(^|[\s"'=(\[,` + "`" + `]|:[ \t]*)(?:file://|~)?/[^\s/"':,;)\]]+/[^\s"':,;)\]]*|()\b[A-Za-z]:\\[^\s"']+`)

// Paths masks absolute paths of two components or more, which tell of the machine and its users.
func Paths(s string) string {
	if !strings.ContainsAny(s, `/\`) {
		return s
	}
	return localPath.ReplaceAllString(s, "${1}"+pathMask)
}
