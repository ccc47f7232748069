package hubtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// maxBatch bounds the paths of a paths-info request and the lines of a batch.
const maxBatch = 1000

func (s *Server) bucketRoutes(mux *http.ServeMux) {
	const api = "/api/buckets/{namespace}/{name}"
	route := func(pattern string, write bool, handle func(http.ResponseWriter, *http.Request, *bucket)) {
		s.handleLocked(mux, pattern, write, func(w http.ResponseWriter, r *http.Request) {
			b := s.find(bucketID(r))
			if b == nil || r.PathValue("namespace") == Stranger && b.visibility != Public {
				w.Header().Set("X-Error-Code", "RepoNotFound")
				fail(w, http.StatusNotFound, "Repository not found")
				return
			}
			handle(w, r, b)
		})
	}
	mux.HandleFunc("POST "+api, s.createBucket)
	route("GET "+api, false, s.bucketInfo)
	route("GET "+api+"/tree", false, s.tree)
	route("GET "+api+"/tree/{prefix}", false, s.tree)
	route("POST "+api+"/paths-info", false, s.pathsInfo)
	route("POST "+api+"/batch", true, s.batch)
	route("GET "+api+"/xet-read-token", false, s.casToken)
	route("GET "+api+"/xet-write-token", true, s.casToken)
	route("GET /buckets/{namespace}/{name}/resolve/{path...}", false, s.resolve)
}

func bucketID(r *http.Request) string { return r.PathValue("namespace") + "/" + r.PathValue("name") }

func (s *Server) createBucket(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Private                 bool
		Region, ResourceGroupID string
	}
	if !authorized(w, r, true) || !decode(w, r, &asked) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buckets[bucketID(r)] != nil {
		fail(w, http.StatusConflict, "the bucket exists")
		return
	}
	if b := s.findOrCreate(bucketID(r)); !asked.Private {
		b.visibility = Public
	}
	answer(w, map[string]string{"url": s.URL + "/buckets/" + bucketID(r)})
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func (s *Server) bucketInfo(w http.ResponseWriter, _ *http.Request, b *bucket) {
	info := struct {
		ID         string `json:"id"`
		Private    *bool  `json:"private,omitempty"`
		CreatedAt  string `json:"createdAt"`
		Size       int64  `json:"size"`
		TotalFiles int    `json:"totalFiles"`
	}{ID: b.id, CreatedAt: timestamp(b.created), TotalFiles: len(b.entries)}
	if b.visibility != Undisclosed {
		info.Private = new(b.visibility == Private)
	}
	for _, e := range b.entries {
		info.Size += s.files[e.hash].size
	}
	answer(w, info)
}

type listed struct {
	Type       string `json:"type"`
	Path       string `json:"path"`
	Size       *int64 `json:"size,omitempty"`
	XetHash    string `json:"xetHash,omitempty"`
	MTime      string `json:"mtime,omitempty"`
	UploadedAt string `json:"uploadedAt,omitempty"`
}

func (s *Server) describe(key string, e entry) listed {
	return listed{"file", key, &s.files[e.hash].size, e.hash.String(), timestamp(e.mtime), timestamp(e.uploaded)}
}

// tree matches its prefix as a plain string.
func (s *Server) tree(w http.ResponseWriter, r *http.Request, b *bucket) {
	prefix := r.PathValue("prefix")
	found := map[string]listed{}
	for key, e := range b.entries {
		rest, ok := strings.CutPrefix(key, prefix)
		if !ok {
			continue
		}
		item := s.describe(key, e)
		if slash := strings.Index(rest[min(1, len(rest)):], "/"); slash >= 0 && r.URL.Query().Get("recursive") != "true" {
			item = listed{Type: "directory", Path: prefix + rest[:slash+1], UploadedAt: item.UploadedAt}
		}
		found[item.Path] = item
	}
	items := slices.SortedFunc(maps.Values(found), func(a, b listed) int { return strings.Compare(a.Path, b.Path) })
	page(s, w, r, items, func(item listed) string { return item.Path })
}

func (s *Server) pathsInfo(w http.ResponseWriter, r *http.Request, b *bucket) {
	var asked struct{ Paths []string }
	if !decode(w, r, &asked) {
		return
	}
	if len(asked.Paths) > maxBatch {
		fail(w, http.StatusBadRequest, "more than %d paths", maxBatch)
		return
	}
	items := []listed{}
	for _, key := range asked.Paths {
		if e, ok := b.entries[key]; ok {
			items = append(items, s.describe(key, e))
		}
	}
	answer(w, items)
}

type change struct {
	Type, Path, XetHash, ContentType string
	MTime                            int64
}

type batchAnswer struct {
	Success   bool           `json:"success"`
	Processed int            `json:"processed"`
	Succeeded int            `json:"succeeded"`
	Failed    []batchFailure `json:"failed"`
}

type batchFailure struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

func parseBatch(r *http.Request) ([]change, error) {
	body, _ := io.ReadAll(r.Body)
	if r.Header.Get("Content-Type") != "application/x-ndjson" || !bytes.HasSuffix(body, []byte("\n")) {
		return nil, errors.New("the body must be application/x-ndjson, with each line ended")
	}
	var changes []change
	deleting := false
	for line := range bytes.Lines(body) {
		var c change
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&c); err != nil {
			return nil, err
		}
		if deleting = deleting || c.Type == "deleteFile"; c.Type != "deleteFile" && (deleting || c.Type != "addFile") {
			return nil, fmt.Errorf("%q is unknown, or follows a delete", c.Type)
		}
		changes = append(changes, c)
	}
	if len(changes) > maxBatch {
		return nil, fmt.Errorf("more than %d lines", maxBatch)
	}
	return changes, nil
}

// batch is no transaction: each line lands or fails alone.
func (s *Server) batch(w http.ResponseWriter, r *http.Request, b *bucket) {
	changes, err := parseBatch(r)
	if err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	result := batchAnswer{Processed: len(changes), Failed: []batchFailure{}}
	for _, c := range changes {
		switch hash, err := xet.ParseHash(c.XetHash); {
		case !validKey(c.Path):
			result.Failed = append(result.Failed, batchFailure{c.Path, "invalid path"})
		case c.Type == "deleteFile":
			b.remove(c.Path)
		case err != nil || s.files[hash] == nil:
			result.Failed = append(result.Failed, batchFailure{c.Path, "no shard has registered this xetHash"})
		default:
			s.set(b, c.Path, hash, time.UnixMilli(c.MTime))
		}
	}
	result.Succeeded, result.Success = len(changes)-len(result.Failed), len(result.Failed) == 0
	if result.Succeeded == 0 {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	answer(w, result)
}

func validKey(key string) bool {
	return !strings.Contains("/"+key+"/", "//") && !strings.Contains(key+"/", "../") && !strings.HasPrefix(key, "./") &&
		!strings.ContainsAny(key, "\\\x00")
}

func (s *Server) casToken(w http.ResponseWriter, r *http.Request, _ *bucket) {
	token, g := s.newGrant(strings.HasSuffix(r.URL.Path, "write-token"))
	w.Header().Set("X-Xet-Cas-Url", s.origins[CAS].URL)
	w.Header().Set("X-Xet-Access-Token", token)
	w.Header().Set("X-Xet-Token-Expiration", strconv.FormatInt(g.expires.Unix(), 10))
	answer(w, struct {
		URL     string `json:"casUrl"`
		Token   string `json:"accessToken"`
		Expires int64  `json:"exp"`
	}{s.origins[CAS].URL, token, g.expires.Unix()})
}

func (s *Server) resolve(w http.ResponseWriter, r *http.Request, b *bucket) {
	e, ok := b.entries[r.PathValue("path")]
	if !ok {
		w.Header().Set("X-Error-Code", "EntryNotFound")
		fail(w, http.StatusNotFound, "Entry not found")
		return
	}
	w.Header().Set("X-Xet-Hash", e.hash.String())
	w.Header().Set("Link", fmt.Sprintf(`<%s/api/buckets/%s/xet-read-token>; rel="xet-auth"`, s.URL, b.id))
	if r.Method == http.MethodHead {
		w.Header().Set("Content-Length", strconv.FormatInt(s.files[e.hash].size, 10))
		return
	}
	w.Header().Set("Location", s.signedURL("/file/"+e.hash.String()))
	w.WriteHeader(http.StatusFound)
}
