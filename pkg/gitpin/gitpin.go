// Package gitpin proves that a folder of a public GitHub repository can be read at one commit, without a credential.
//
// It fetches that commit alone into a new repository, and never retries with a credential, another revision or a cache.
// A 429, a 5xx or a broken connection is tried again, as HFPIPE_RETRIES and HFPIPE_RETRY_DELAY say.
// The folder must be whole in the commit: no submodule, no file kept in Git LFS, no link that leads out of it.
// It may have 1,000,000 entries, and a checkout 32 GiB.
package gitpin

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const defaultTimeout = 120 * time.Second

// Options says how to reach the repository, and what to keep of it.
type Options struct {
	// Mirror is an http or https URL that stands in for https://github.com. It does not enter the lock.
	Mirror string
	// Checkout, if set, is an absent or empty directory that receives the folder's content, whole or not at all.
	Checkout string
	// Timeout is how long the server may take to send the commit, and may stall while it sends files. The default is 120 s.
	Timeout time.Duration
	// Warn, if set, is told of what is allowed but may be a mistake, and of each retry.
	Warn func(*fault.Error)
}

// Pin is [Verify] for a source as a person types it: the repository may be a GitHub URL, and the revision a branch,
// a tag or HEAD. It returns the lock.
func Pin(ctx context.Context, repository, revision, path string, options Options) (source.Lock, error) {
	s := source.Source{
		Type:       source.Git,
		Repository: strings.TrimSuffix(strings.TrimPrefix(repository, "https://github.com/"), ".git"),
		Revision:   strings.ToLower(revision),
		Path:       path,
	}
	ref := ""
	if !isObjectID(s.Revision) {
		if revision == "" {
			return source.Lock{}, fault.Reject("source_invalid", "the revision is empty")
		}
		ref, s.Revision = revision, strings.Repeat("0", objectIDLength)
	}
	return pin(ctx, s, ref, options)
}

// Verify proves that the Git source s can be read anonymously.
func Verify(ctx context.Context, s source.Source, options Options) error {
	if s.Type != source.Git {
		return fault.Reject("source_invalid", "the source type is %q, want git", s.Type)
	}
	_, err := pin(ctx, s, "", options)
	return err
}

// pin takes the revision from ref, if there is one.
func pin(ctx context.Context, s source.Source, ref string, options Options) (_ source.Lock, err error) {
	if err := s.Validate(); err != nil {
		return source.Lock{}, err
	}
	repo, err := newRepository(ctx, s.Repository, options.Mirror, cmp.Or(options.Timeout, defaultTimeout))
	if err != nil {
		return source.Lock{}, err
	}
	defer repo.git.Close()
	if options.Warn != nil {
		repo.retry = repo.retry.Reporting(options.Warn)
	}
	defer func() { err = repo.git.BlameFullDisk(err) }()
	var staged *stagedir.Dir
	if options.Checkout != "" {
		if staged, err = stagedir.Begin(options.Checkout); err != nil {
			return source.Lock{}, err
		}
		defer staged.Abort()
	}
	if ref != "" {
		if s.Revision, err = repo.resolve(ctx, ref); err != nil {
			return source.Lock{}, err
		}
	}
	if err := repo.fetchCommit(ctx, s.Revision); err != nil {
		return source.Lock{}, err
	}
	folder, err := repo.readFolder(ctx, s.Revision, s.Path)
	if err != nil {
		return source.Lock{}, err
	}
	if err := repo.check(ctx, folder); err != nil {
		return source.Lock{}, err
	}
	if staged != nil {
		if err := repo.checkout(ctx, folder, staged.Path(), options.Warn); err != nil {
			return source.Lock{}, err
		}
		if err := staged.Commit(); err != nil {
			return source.Lock{}, err
		}
	}
	return source.NewLock(s), nil
}

const objectIDLength = 40

func isObjectID(s string) bool { return len(s) == objectIDLength && isHex(s) }

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }
