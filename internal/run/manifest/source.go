package manifest

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Source says where the tasks come from. Exactly one of its fields is set.
type Source struct {
	Git       *GitSource
	Directory *DirectorySource
	Bundle    *BundleSource
}

// GitSource is a folder of a commit that anyone can read on GitHub.
type GitSource struct {
	// The kind of source.
	Type string `json:"type" rule:"required enum=git"`
	// OWNER/NAME or its https://github.com/ address.
	Repository string `json:"repository" rule:"required form=repository"`
	// A full commit. hf-gitpin prints that of a branch or a tag.
	Revision string `json:"revision" rule:"required form=commit"`
	// The folder that holds the task directories.
	Path string `json:"path" rule:"required"`
}

// DirectorySource is a directory on the operator's machine, which travels as a bundle.
type DirectorySource struct {
	// The kind of source.
	Type string `json:"type" rule:"required enum=directory"`
	// The folder that holds the task directories, or that of one task. A relative path starts at the manifest.
	Path string `json:"path" rule:"required"`
	// Bundle only the folders of the selected tasks.
	SelectedOnly bool `json:"selected_only,omitempty"`
	Bundling
}

// Bundling says which files of a folder are bundled.
type Bundling struct {
	// Patterns in gitignore syntax of what to leave out.
	Exclude []string `json:"exclude" rule:"filled"`
	// Leave out what Git ignores, and .git.
	Gitignore bool `json:"gitignore,omitempty"`
	// Store a copy of what a symbolic link inside the directory points to.
	FollowLinks bool `json:"follow_links"`
	// Paths or patterns of test fixtures that may hold a private key or a token.
	AllowKeys []string `json:"allow_keys" rule:"filled"`
	// Variables of your machine whose value is no secret, so that a file may hold it.
	NotSecret []string `json:"not_secret,omitempty" rule:"unique form=variable"`
}

// BundleSource is a bundle that the store already holds.
type BundleSource struct {
	// The kind of source.
	Type string `json:"type" rule:"required enum=bundle"`
	// The digest of its files, as hf-stage ls prints it.
	ContentDigest string `json:"content_digest" rule:"required form=digest"`
	// The hash of its bundle manifest, as hf-stage ls prints it.
	ManifestSHA256 string `json:"manifest_sha256" rule:"required form=sha256"`
}

// Choose implements [strictyaml.Union].
func (s *Source) Choose(f *strictyaml.Field) any {
	switch tag := f.Key("type"); source.Type(tag.Text()) {
	case source.Git:
		s.Git = new(GitSource)
		return s.Git
	case source.Directory:
		s.Directory = new(DirectorySource)
		return s.Directory
	case source.Bundle:
		s.Bundle = new(BundleSource)
		return s.Bundle
	case source.Package:
		tag.Reject("must be git, directory or bundle").
			WithHint("for a Harbor package remove source, and write dataset: org/name@sha256:HEX")
	case "":
		tag.Record("missing_field", "is required: git, directory or bundle")
	default:
		tag.Reject("must be git, directory or bundle")
	}
	for child := range f.Children() {
		explainCredentials(child)
	}
	return nil
}

// MarshalJSON writes the variant that is set.
func (s Source) MarshalJSON() ([]byte, error) {
	switch {
	case s.Git != nil:
		return json.Marshal(s.Git)
	case s.Directory != nil:
		return json.Marshal(s.Directory)
	}
	return json.Marshal(s.Bundle)
}

// Explain implements [strictyaml.Explainer].
func (*GitSource) Explain(f *strictyaml.Field) { explainSourceKey(f, source.Git) }

// Explain implements [strictyaml.Explainer].
func (*DirectorySource) Explain(f *strictyaml.Field) { explainSourceKey(f, source.Directory) }

// Explain implements [strictyaml.Explainer].
func (*BundleSource) Explain(f *strictyaml.Field) { explainSourceKey(f, source.Bundle) }

// Explain implements [strictyaml.Explainer].
func (*Benchmark) Explain(f *strictyaml.Field) { explainCredentials(f) }

// Explain implements [strictyaml.Explainer].
func (*Checkout) Explain(f *strictyaml.Field) { explainCredentials(f) }

func explainSourceKey(f *strictyaml.Field, own source.Type) {
	explainCredentials(f)
	owners := map[string]string{
		"repository": "git", "revision": "git", "path": "git or directory", "content_digest": "bundle", "manifest_sha256": "bundle",
		"exclude": "directory", "follow_links": "directory", "allow_keys": "directory",
		"gitignore": "directory", "not_secret": "directory", "selected_only": "directory",
	}
	if owner, ok := owners[f.Name()]; ok {
		f.Record("unknown_field", "belongs to a %s source, and this one has type %s", owner, own).WithHint("remove it, or change the type")
	}
}

func explainCredentials(f *strictyaml.Field) {
	if secretscan.IsSecretName(f.Name()) || slices.Contains([]string{"auth", "ssh_key", "secret_name"}, f.Name()) {
		f.Record("git_credential", "is not allowed: no Git credential ever leaves this machine, so Git is only read anonymously").
			WithHint("check a private repository out locally and use type: directory")
	}
}

// CanonicalRepository returns OWNER/NAME of a repository as a manifest may spell it.
func CanonicalRepository(repository string) string {
	return strings.TrimSuffix(strings.TrimPrefix(repository, "https://github.com/"), ".git")
}

// checkSource makes the source canonical, and fills in the dataset's label and digest.
func (m *Manifest) checkSource() {
	b, at := &m.Benchmark, m.at("benchmark")
	if b.Source == nil {
		if at.Key("source").Sound() {
			m.checkPackage()
		}
		return
	}
	if b.Dataset = cmp.Or(b.Dataset, m.Metadata.Name); strings.Contains(b.Dataset, "@") && at.Key("dataset").Given() {
		at.Key("dataset").Reject("is only a label when there is a source, and cannot hold @").
			WithHint("remove the @ and what follows it, or remove source to run a Harbor package")
	}
	var digest string
	switch s := b.Source; {
	case s.Git != nil:
		s.Git.check(at.Key("source"))
		digest = Digest(s.Git)
	case s.Bundle != nil:
		digest = s.Bundle.ContentDigest
	case s.Directory != nil:
		s.Directory.check(at.Key("source"))
		if b.DatasetDigest != "" {
			at.Key("dataset_digest").Reject("cannot be given for a directory, whose content decides it").
				WithHint("remove it; to pin the content, approve a plan or use type: bundle")
		}
		return
	}
	if b.DatasetDigest != "" && b.DatasetDigest != digest && at.Key("source").Sound() {
		at.Key("dataset_digest").Reject("disagrees with the source, which gives %s", digest).WithHint("remove it: it is computed")
	}
	b.DatasetDigest = digest
}

func (g *GitSource) check(at *strictyaml.Field) {
	g.Repository = CanonicalRepository(g.Repository)
	// The lock's own rules decide, one field at a time, so that each fault has its line.
	valid := source.Source{Type: source.Git, Repository: "a/b", Revision: strings.Repeat("0", 40), Path: "a"}
	repository, path := valid, valid
	repository.Repository, path.Path = g.Repository, g.Path
	if repository.Validate() != nil {
		at.Key("repository").Reject("must be %s", forms["repository"].Want)
	}
	if path.Validate() != nil {
		at.Key("path").Reject(`must be a folder below the repository's root: relative, with no backslash and no empty, "." or ".." part`).
			WithHint("write it like suites/shell, without ./ or a trailing /")
	}
}

func (d *DirectorySource) check(at *strictyaml.Field) {
	switch {
	case d.Path == ".":
		at.Key("path").Reject(`cannot be "."`).WithHint("name the folder that holds the tasks, or write ./ to bundle the manifest's own")
	case d.Path != strings.TrimSpace(d.Path) || strings.Contains(d.Path, "\x00"):
		at.Key("path").Reject("cannot start or end with white space, or hold NUL")
	}
	d.Bundling.check(at)
}

// Request returns what hf-bundle is asked for, to bundle the folder at path.
func (b *Bundling) Request(path string) source.Request {
	return source.Request{
		Type: source.Directory, Path: path, Exclude: b.Exclude, FollowLinks: b.FollowLinks, AllowKeys: b.AllowKeys,
		Gitignore: b.Gitignore, NotSecret: b.NotSecret,
	}
}

func (b *Bundling) check(at *strictyaml.Field) {
	for name := range at.Key("not_secret").Children() {
		rejectGitCredential(name, name.Text())
	}
	for _, key := range []string{"exclude", "allow_keys"} {
		for pattern := range at.Key(key).Children() {
			if _, err := ignore.Parse([]string{pattern.Text()}); err != nil {
				pattern.Reject("is not a pattern in gitignore syntax").WithHint(`write /name for ./name, \[ for a literal bracket and \\ for a backslash`)
			}
		}
	}
}

var packagePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*/[A-Za-z0-9][A-Za-z0-9._-]*(@[^@]+)?$`)

func (m *Manifest) checkPackage() {
	b, dataset, digest := &m.Benchmark, m.at("benchmark.dataset"), m.at("benchmark.dataset_digest")
	name, ref, _ := strings.Cut(b.Dataset, "@")
	switch pinned := strings.HasPrefix(ref, canonical.DigestPrefix); {
	case !dataset.Given():
		dataset.Record("missing_field", "is required when there is no source").
			WithHint("name a Harbor package as org/name@sha256:HEX, or add a source")
	case !packagePattern.MatchString(b.Dataset) || strings.Contains(name, "..") || pinned && !canonical.IsDigest(ref):
		dataset.Reject("must name a Harbor package, org/name@sha256:HEX, when there is no source").
			WithHint("for your own tasks add source: {type: directory, path: tasks}")
	case pinned && b.DatasetDigest != "" && b.DatasetDigest != ref:
		digest.Reject("disagrees with the digest in dataset").WithHint("keep one of them")
	case pinned:
		b.DatasetDigest = ref
	case b.DatasetDigest == "":
		digest.Record("missing_field", "is required for a package that dataset does not pin: a tag can move").
			WithHint("write dataset: org/name@sha256:HEX, or add dataset_digest")
	}
}

// Request returns the source as it is asked for. A directory's path is as it was written.
func (m *Manifest) Request() source.Request {
	switch s := m.Benchmark.Source; {
	case s == nil:
		name, _, _ := strings.Cut(m.Benchmark.Dataset, "@")
		return source.Request{Type: source.Package, Reference: name + "@" + m.Benchmark.DatasetDigest}
	case s.Git != nil:
		return source.Request{Type: source.Git, Repository: s.Git.Repository, Revision: s.Git.Revision, Path: s.Git.Path}
	case s.Bundle != nil:
		return source.Request{Type: source.Bundle, ContentDigest: s.Bundle.ContentDigest, ManifestSHA256: s.Bundle.ManifestSHA256}
	default:
		return s.Directory.Request(s.Directory.Path)
	}
}

// Lock returns the only lock that answers the request. A directory has none until it is bundled.
func (m *Manifest) Lock() (lock source.Lock, ok bool) {
	r := m.Request()
	if r.Type == source.Directory {
		return lock, false
	}
	return source.NewLock(source.Source{
		Type: r.Type, ContentDigest: r.ContentDigest, ManifestSHA256: r.ManifestSHA256,
		Repository: r.Repository, Revision: r.Revision, Path: r.Path, Reference: r.Reference,
	}), true
}
