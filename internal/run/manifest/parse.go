package manifest

import (
	"regexp"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// MaxBytes bounds a manifest. It leaves room for some 40,000 task digests.
const MaxBytes = 4 << 20

func form(pattern, want string) strictyaml.Form {
	return strictyaml.Form{Pattern: regexp.MustCompile(`^(?:` + pattern + `)$`), Want: want}
}

const identifier = `[\p{L}_][\p{L}\p{N}_]*`

// forms are the shapes that a rule tag can name. Their patterns also go into the editor schema.
var forms = map[string]strictyaml.Form{
	"id":          form(`[a-z0-9][a-z0-9-]{0,62}`, "1 to 63 lower-case letters, digits and hyphens, not starting with a hyphen"),
	"digest":      form(`sha256:[0-9a-f]{64}`, "sha256: and 64 lower-case hex digits"),
	"sha256":      form(`[0-9a-f]{64}`, "64 lower-case hex digits, without sha256:"),
	"commit":      form(`[0-9a-f]{40}`, "a full commit of 40 lower-case hex digits, not a branch or a tag"),
	"pinned":      form(`.+@sha256:[0-9a-f]{64}`, "an image that is pinned by digest, NAME@sha256:HEX"),
	"repository":  form(`(https://github\.com/)?[A-Za-z0-9][A-Za-z0-9-]{0,38}/[A-Za-z0-9_.-]+`, "a public GitHub repository, OWNER/NAME or https://github.com/OWNER/NAME, with no user or token"),
	"bucket":      form(`(hf://buckets/|buckets/)?[A-Za-z0-9][A-Za-z0-9._-]*/[A-Za-z0-9_][A-Za-z0-9._-]*`, "a Bucket, NAMESPACE/NAME"),
	"bucket-uri":  form(`hf://buckets/\S+`, "an address that starts with hf://buckets/"),
	"evaluation":  form(`[A-Za-z0-9][A-Za-z0-9._-]{0,127}`, "1 to 128 letters, digits and ._-, starting with a letter or digit"),
	"model":       form(`[^\s:]+/[^\s:]+`, "OWNER/NAME, without a :provider suffix (routing picks that)"),
	"provider":    form(`[a-z0-9][a-z0-9-]*`, "a provider's name in lower-case letters, digits and hyphens"),
	"environment": form(`[a-z0-9][a-z0-9_-]*`, "an environment type such as docker, hf-sandbox or host"),
	"import":      form(identifier+`(\.`+identifier+`)*:`+identifier, "a Python class, package.module:Class"),
	"unpadded":    form(`\S([\s\S]*\S)?`, "a name with no white space around it"),
	"release":     form(`[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}((a|b|rc|\.post|\.dev)[0-9]{1,14}){0,3}`, "an exact release of Harbor, such as "+DefaultHarbor),
	"variable":    form(`[A-Za-z_][A-Za-z0-9_]*`, "the name of a variable: letters, digits and _"),
	"word":        form(`[!-~]+`, "a name in ASCII with no white space"),
	"host":        form(`[^\s/@]+|[0-9A-Fa-f.:]+/[0-9]+`, "a host name or an address, with no scheme or path"),
	"version":     form(`v?[0-9]+(\.[0-9]+)*([-+][0-9A-Za-z.-]+)?`, "an exact version such as 1.2.3"),
}

// IsPinnedImage reports whether the name of an image ends in its digest.
func IsPinnedImage(image string) bool { return forms["pinned"].Pattern.MatchString(image) }

// Parse reads a manifest, which messages call name, and reports all that is wrong with it. It keeps data.
func Parse(name string, data []byte) (*Manifest, error) {
	if len(data) > MaxBytes {
		return nil, fault.Reject("too_large", "a run manifest may be at most %d MiB", MaxBytes>>20).At(name).
			WithHint("leave out task_digests: planning computes them")
	}
	doc, err := strictyaml.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if root := doc.Root(); !root.Key("api_version").Given() && !root.Key("benchmark").Given() && (root.Key("datasets").Given() || root.Key("tasks").Given()) {
		return nil, fault.Reject("missing_field", "has no api_version, and looks like a Harbor job config").At(name).
			WithHint("give it with -c; hf-run init -c prints it as a run manifest")
	}
	m := &Manifest{text: data, doc: doc}
	doc.Decode(m, forms)
	m.checkSource()
	m.checkJudge()
	m.checkMatrix()
	m.fillRemote()
	m.checkExecution()
	m.checkVariables()
	m.checkArtifacts()
	m.checkPublishing()
	m.checkRemote()
	m.checkPinnedTasks()
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return m, nil
}

// Text returns the bytes that m was parsed from.
func (m *Manifest) Text() []byte { return m.text }

func (m *Manifest) at(path string) *strictyaml.Field { return m.doc.Root().At(path) }

// Fault returns a fault at the line of a field, whose keys path joins with dots. The message follows the path.
func (m *Manifest) Fault(path, code, format string, args ...any) *fault.Error {
	return m.at(path).Fault(code, format, args...)
}

// Digest is the function that gives every identity: the digest of v as compact, sorted, ASCII JSON.
func Digest(v any) string {
	text, err := canonical.MarshalASCII(v)
	if err != nil {
		panic(err) // decoding admits only what JSON can hold
	}
	return canonical.Digest(text)
}

// presentExactly demands f when needed, and refuses it otherwise. when completes "… when".
func presentExactly(f *strictyaml.Field, needed bool, when string) {
	if needed && !f.Given() {
		f.Record("missing_field", "is required when %s", when)
	} else if !needed && f.Given() {
		f.Reject("is allowed only when %s", when)
	}
}

// bothOrNeither demands each of two keys of f if the other is given.
func bothOrNeither(f *strictyaml.Field, a, b string) {
	if f.Key(a).Given() {
		presentExactly(f.Key(b), true, a+" is given")
	} else if f.Key(b).Given() {
		presentExactly(f.Key(a), true, b+" is given")
	}
}
