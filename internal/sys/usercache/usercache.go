// Package usercache keeps what is costly to compute again in the user's cache directory.
//
// It never fails: a cache that is missing, damaged, full, read-only or shared with another process is only a miss.
// Items are owner-only and replaced atomically, and the least recently used ones go when there are too many.
package usercache

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

// The bounds that [Cache.Trim] restores.
const (
	MaxBytes = 2 << 30
	MaxItems = 4096
)

const (
	// itemSuffix marks our files, so that nothing else is ever deleted from a directory that the user chose.
	itemSuffix   = ".hfpipe-item"
	checksumSize = 16
)

// Cache is one directory of items. The zero Cache keeps nothing. It is safe for concurrent use.
type Cache struct{ dir string }

// Dir returns $HFPIPE_CACHE, or else hfpipe in the user's cache directory. It returns "" if there is none, or for the value "off".
func Dir() string {
	switch dir := os.Getenv("HFPIPE_CACHE"); dir {
	case "off":
		return ""
	case "":
	default:
		return dir
	}
	base, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(base, "hfpipe")
}

// Default is [Open] of [Dir].
func Default() Cache { return Open(Dir()) }

// Open creates dir if it is missing. It returns the zero Cache unless the directory is the user's and nobody else may write there.
func Open(dir string) Cache {
	_ = os.MkdirAll(dir, 0o700) // Stat decides
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() || info.Mode()&0o022 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return Cache{}
	}
	return Cache{dir}
}

// Program identifies the running executable, for an item that depends on its rules.
var Program = sync.OnceValue(func() string {
	path, _ := os.Executable()
	info, err := os.Stat(path)
	if err != nil {
		return rand.Text() // which matches no item
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino)
})

// Enabled reports whether c has a directory.
func (c Cache) Enabled() bool { return c.dir != "" }

func (c Cache) path(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(c.dir, hex.EncodeToString(sum[:16])+itemSuffix)
}

// checksum covers the key too, so that one item cannot pass for another.
func checksum(key string, data []byte) []byte {
	sum := xxh3.Hash128Seed(data, xxh3.HashString(key)).Bytes()
	return sum[:]
}

// Get returns exactly what [Cache.Put] stored under key, which is any text, or false.
func (c Cache) Get(key string) ([]byte, bool) {
	f, size := c.OpenFile(key)
	if f == nil {
		return nil, false
	}
	defer f.Close()
	if size < checksumSize || size > MaxBytes {
		return nil, false
	}
	item := make([]byte, size)
	if _, err := io.ReadFull(f, item); err != nil || !bytes.Equal(item[:checksumSize], checksum(key, item[checksumSize:])) {
		return nil, false
	}
	return item[checksumSize:], true
}

// Put stores data under key if it can, and trims the cache.
func (c Cache) Put(key string, data []byte) {
	if f := c.CreateFile(key, checksum(key, data), data); f != nil {
		f.Close()
		c.Trim()
	}
}

// OpenFile returns the file that [Cache.CreateFile] made, and its size, or nil. The caller checks its content.
func (c Cache) OpenFile(key string) (*os.File, int64) {
	if !c.Enabled() {
		return nil, 0
	}
	f, err := fsys.OpenRegular(c.path(key))
	if err != nil {
		return nil, 0
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, 0
	}
	_ = os.Chtimes(f.Name(), time.Time{}, time.Now()) // for Trim
	return f, info.Size()
}

// CreateFile stores the parts as one file, without a checksum, and returns it open, or nil.
// It stays readable even if the item is removed. The caller closes it, and calls [Cache.Trim] after the last one.
func (c Cache) CreateFile(key string, parts ...[]byte) *os.File {
	if !c.Enabled() {
		return nil
	}
	f, err := os.CreateTemp(c.dir, "new-*"+itemSuffix) // one that a kill leaves is trimmed like any item
	if err != nil {
		return nil
	}
	for _, part := range parts {
		if err == nil {
			_, err = f.Write(part)
		}
	}
	c.Remove(key) // ext4 flushes a file that is renamed over another
	if err != nil || os.Rename(f.Name(), c.path(key)) != nil {
		f.Close()
		os.Remove(f.Name())
		return nil
	}
	return f
}

// Remove drops an item.
func (c Cache) Remove(key string) {
	if c.Enabled() {
		os.Remove(c.path(key))
	}
}

// Trim removes the least recently used items beyond [MaxBytes] and [MaxItems]. One that is too large takes no other with it.
func (c Cache) Trim() {
	listed, _ := os.ReadDir(c.dir)
	var items []fs.FileInfo
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), itemSuffix) {
			items = append(items, info)
		}
	}
	slices.SortFunc(items, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for i, item := range items {
		if total+item.Size() > MaxBytes || i >= MaxItems {
			os.Remove(filepath.Join(c.dir, item.Name()))
		} else {
			total += item.Size()
		}
	}
}
