// Package drivers opens the store that a STORE string names.
package drivers

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/objects/s3store"
	"github.com/hfpipe/hfpipe/internal/objects/sshstore"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const forms = "a store is a directory, hf://buckets/NAMESPACE/NAME, s3://BUCKET/PREFIX or ssh://HOST/PATH"

// schemePattern also matches a URL that lost a slash, which nobody means as a directory.
var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+]*):/`)

// Open returns the store at location: a directory, hf://buckets/NAMESPACE/NAME, s3://BUCKET/PREFIX or ssh://HOST/PATH.
// "" means $HFPIPE_STORE, or else hfpipe/store in the user's data directory. Nothing is created.
func Open(ctx context.Context, location string) (objects.Store, error) {
	location = cmp.Or(location, os.Getenv("HFPIPE_STORE"))
	if location == "" {
		data, err := DataDir()
		if err != nil {
			return nil, err
		}
		location = filepath.Join(data, "store")
	}
	scheme := schemePattern.FindStringSubmatch(location)
	if scheme == nil {
		return openDirectory(location)
	}
	switch scheme[1] {
	case "hf":
		return openBucket(ctx, location)
	case "s3", "ssh":
		policy, err := retry.FromEnv(os.Getenv)
		if err != nil {
			return nil, err
		}
		if scheme[1] == "ssh" {
			return sshstore.New(location, noticing(ctx, policy))
		}
		return s3store.New(location, os.Getenv, noticing(ctx, policy))
	}
	// The rest is not echoed: a URL may hold a password.
	return nil, fault.Usage("no store has the scheme %q", scheme[1]).WithHint(forms)
}

// openDirectory refuses to make a new store of what was more likely meant as stdin, or as scp's HOST:PATH.
func openDirectory(dir string) (objects.Store, error) {
	first, _, _ := strings.Cut(dir, "/")
	if _, err := os.Stat(dir); err != nil && (dir == "-" || strings.Contains(first, ":")) {
		// The name is not echoed: it may be USER:PASSWORD@HOST.
		return nil, fault.Usage("the store is neither a URL nor a plain directory").
			WithHint("%s; put ./ before a directory that is named - or has a colon", forms)
	}
	return dirstore.New(expandHome(dir))
}

// expandHome does what the shell leaves undone in --store=~/x.
func expandHome(dir string) string {
	rest, ok := strings.CutPrefix(dir, "~/")
	if home, err := os.UserHomeDir(); ok && err == nil {
		return home + "/" + rest
	}
	return dir
}

func openBucket(ctx context.Context, location string) (objects.Store, error) {
	id, err := bucketstore.ParseLocation(location)
	if err != nil {
		return nil, err
	}
	config, err := hub.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	config.Retry = noticing(ctx, config.Retry)
	return bucketstore.New(hub.New(config), id)
}

type noticeKey struct{}

// WithRetryNotice has a store that is opened with the returned context tell notice of each failure that it will retry.
func WithRetryNotice(ctx context.Context, notice func(err error, wait time.Duration)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notice)
}

func noticing(ctx context.Context, policy retry.Policy) retry.Policy {
	policy.Notify, _ = ctx.Value(noticeKey{}).(func(error, time.Duration))
	return policy
}

// DataDir returns hfpipe's folder in the user's data directory. It may not exist.
func DataDir() (string, error) {
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "hfpipe"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fault.Usage("there is no data directory: %w", err).WithHint("set HOME or XDG_DATA_HOME, or name a --store")
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "hfpipe"), nil
	}
	return filepath.Join(home, ".local", "share", "hfpipe"), nil
}
