package objects

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Store holds objects. Its methods are safe for concurrent use.
type Store interface {
	// URI returns where the object or folder key lies, for people and for other tools; for "", the STORE string that opens
	// this store from any working directory. It holds no secret.
	URI(key string) string

	// ProvePrivate fails unless strangers cannot read what is put. Call it before the first Put.
	// With create, a missing store is created, private. Without, nothing is written and a missing store is no error.
	ProvePrivate(ctx context.Context, create bool) error

	// Put creates an object, or fails with [ErrExists]; after a lost answer, the object that exists may be this call's own.
	// Success means that the bytes are durable and that the store holds what was read from c, by the store's checksum
	// or by reading back. A store without conditional writes looks first, and of racing writers the last one stays.
	Put(ctx context.Context, key string, c Content) error

	// Open streams an object, or fails with [ErrNotFound]. A download that is cut short ends in an error, never in io.EOF.
	Open(ctx context.Context, key string) (io.ReadCloser, error)

	// OpenRange is Open for length bytes from offset on, or for all the rest with [ToEnd]. It makes no request beside the
	// download itself. A range that reaches past the object's end is cut to fit, and may be empty.
	OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)

	// Stat describes an object, or fails with [ErrNotFound].
	Stat(ctx context.Context, key string) (Info, error)

	// List returns every object at any depth below folder, which is a key or "" and has no trailing slash, sorted by key.
	List(ctx context.Context, folder string) ([]Info, error)

	// Delete removes an object. An absent one is no error.
	Delete(ctx context.Context, key string) error
}

// ToEnd is the length of a range that has no end but the object's.
const ToEnd = -1

// Info describes an object.
type Info struct {
	Key      string // the whole key
	Size     int64
	Modified time.Time // when it was stored; zero if the store does not say
	Tag      string    // where a racing writer can replace an object: any text that changes with its bytes
	Link     bool      // it is a symbolic link, behind which List does not look
}

// The causes on which callers branch, with [errors.Is].
var (
	ErrNotFound = errors.New("no such object")
	ErrExists   = errors.New("the object exists, and is never replaced")
	ErrDiffers  = errors.New("the stored object holds other bytes")
)

// NotFound returns the fault for [ErrNotFound].
func NotFound(uri string) error { return fault.Reject("not_found", "%w", ErrNotFound).At(uri) }

// Exists returns the fault for [ErrExists].
func Exists(uri string) error { return fault.Reject("store_conflict", "%w", ErrExists).At(uri) }

// CheckKey refuses a key that some store could not hold, or that would lead out of one.
func CheckKey(key string) error {
	valid := utf8.ValidString(key) && !strings.ContainsAny(key, "\\\x00")
	for component := range strings.SplitSeq(key, "/") {
		valid = valid && component != "" && component != "." && !strings.HasSuffix(component, "..")
	}
	if !valid {
		return fault.Reject("key_invalid", `%q is no name for an object: it must be relative UTF-8, with no backslash and no empty, "." or ".." part`, key)
	}
	return nil
}
