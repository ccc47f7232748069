package bundle

import (
	"context"
	"strings"

	"github.com/hfpipe/hfpipe/internal/payload/pack"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Change is one path at which another tree differs from a bundle's.
type Change struct {
	Path string `json:"path"`
	// Change is "added" for a path that only the other tree has, "missing" for one that it lacks, or "changed".
	Change string `json:"change" jsonschema:"enum=added,enum=missing,enum=changed"`
}

// Diff returns how other, a sorted list of entries, differs from the manifest's.
func (m *Manifest) Diff(other []Entry) (changes []Change) {
	for ours := m.Entries; len(ours) > 0 || len(other) > 0; {
		switch {
		case len(other) == 0 || len(ours) > 0 && strings.Compare(ours[0].Path, other[0].Path) == -1:
			changes, ours = append(changes, Change{ours[0].Path, "missing"}), ours[1:]
		case len(ours) == 0 || ours[0].Path != other[0].Path:
			changes, other = append(changes, Change{other[0].Path, "added"}), other[1:]
		default:
			if ours[0] != other[0] {
				changes = append(changes, Change{ours[0].Path, "changed"})
			}
			ours, other = ours[1:], other[1:]
		}
	}
	return changes
}

// Diff returns how the builder's tree differs from the manifest's.
// It looks for no secrets, and what a bundle cannot hold, such as a link or .git, is a difference like any other.
// It does not take [BuildOptions.Gitignore].
func (b *Builder) Diff(ctx context.Context, m *Manifest) ([]Change, error) {
	if b.options.Gitignore {
		return nil, fault.Usage("a comparison does not run git").WithHint("pass the builder's Entries to Manifest.Diff")
	}
	t, err := b.walk(ctx, tree.Options{KeepRefused: true})
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if err := t.Err(); err != nil {
		return nil, err
	}
	// A link or a special file is a file here whose hash stays zero, which equals nothing.
	entries, hashed := entriesOf(t)
	if err := pack.Cut(t).Run(ctx, pack.Options{Hashed: hashed, Progress: b.options.Progress}); err != nil {
		return nil, err
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	return m.Diff(entries), nil
}
