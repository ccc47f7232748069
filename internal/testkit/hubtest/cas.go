package hubtest

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// casRoutes leaves out the deduplication query and the second version of each route: clients fall back when they get a 404.
func (s *Server) casRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/xorbs/default/{hash}", s.postXorb)
	mux.HandleFunc("HEAD /v1/xorbs/default/{hash}", s.headXorb)
	mux.HandleFunc("POST /v1/shards", s.postShard)
	mux.HandleFunc("GET /v1/reconstructions/{hash}", s.reconstruct)
	return mux
}

func (s *Server) granted(secret string) (grant, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, ok := s.grants[secret]
	return g, ok && time.Now().Before(g.expires)
}

// upload returns the body of a permitted upload, or answers the request itself.
func (s *Server) upload(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, bool) {
	g, valid := s.granted(bearer(r))
	if r.ContentLength < 0 || r.ContentLength > limit {
		fail(w, http.StatusBadRequest, "the body needs a Content-Length of at most %d", limit)
		return nil, false
	}
	body := make([]byte, r.ContentLength)
	switch _, err := io.ReadFull(r.Body, body); {
	case !valid:
		fail(w, http.StatusUnauthorized, "the token is unknown or has expired")
	case !g.write:
		fail(w, http.StatusForbidden, "the token may not write")
	case err != nil:
		fail(w, http.StatusBadRequest, "%v", err)
	default:
		return body, true
	}
	return nil, false
}

func (s *Server) postXorb(w http.ResponseWriter, r *http.Request) {
	// The official client fills a xorb by uncompressed bytes, so the headers may pass the documented limit a little.
	body, ok := s.upload(w, r, xet.MaxXorbBytes+xet.MaxXorbChunks*xet.ChunkHeaderBytes)
	if !ok {
		return
	}
	x, err := parseXorb(body)
	if err == nil && (x.Hash.String() != r.PathValue("hash") || xet.Size(x.Chunks) > xet.MaxXorbBytes) {
		err = fmt.Errorf("the xorb has the hash %v and %d bytes", x.Hash, xet.Size(x.Chunks))
	}
	if err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.xorbs[x.Hash]
	if !known {
		s.xorbs[x.Hash] = x
	}
	answer(w, map[string]bool{"was_inserted": !known})
}

func (s *Server) headXorb(w http.ResponseWriter, r *http.Request) {
	_, valid := s.granted(bearer(r))
	hash, _ := xet.ParseHash(r.PathValue("hash"))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !valid {
		w.WriteHeader(http.StatusUnauthorized)
	} else if s.xorbs[hash] == nil {
		w.WriteHeader(http.StatusNotFound)
	}
}

func (s *Server) postShard(w http.ResponseWriter, r *http.Request) {
	body, ok := s.upload(w, r, xet.MaxShardBytes)
	if !ok {
		return
	}
	shard, err := parseShard(body)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.files)
	if err == nil {
		err = s.register(shard)
	}
	if err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	answer(w, map[string]int{"result": min(1, len(s.files)-before)})
}

type span struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

type reconstruction struct {
	Skip  int64              `json:"offset_into_first_range"`
	Terms []term             `json:"terms"`
	Fetch map[string][]fetch `json:"fetch_info"`
}

type term struct {
	Hash   string `json:"hash"`
	Size   int64  `json:"unpacked_length"`
	Chunks span   `json:"range"`
}

type fetch struct {
	Chunks span   `json:"range"`
	URL    string `json:"url"`
	Bytes  span   `json:"url_range"` // with its end
}

func (s *Server) reconstruct(w http.ResponseWriter, r *http.Request) {
	if _, valid := s.granted(bearer(r)); !valid {
		fail(w, http.StatusUnauthorized, "the token is unknown or has expired")
		return
	}
	hash, err := xet.ParseHash(r.PathValue("hash"))
	first, last := int64(0), int64(math.MaxInt64)
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.files[hash]; {
	case err != nil || c == nil:
		fail(w, http.StatusNotFound, "no such file")
	case first >= c.size && r.Header.Get("Range") != "":
		fail(w, http.StatusRequestedRangeNotSatisfiable, "the range starts past the end")
	default:
		answer(w, s.reconstruction(c, first, last))
	}
}

// reconstruction names the chunks that hold the bytes from first to last.
func (s *Server) reconstruction(c *content, first, last int64) reconstruction {
	plan := reconstruction{Terms: []term{}, Fetch: map[string][]fetch{}}
	var offset int64
	for _, whole := range c.Terms {
		x := s.xorbs[whole.Xorb]
		part := term{Hash: x.Hash.String()}
		for i := whole.Start; i < whole.End; i++ {
			size := x.Chunks[i].Size
			if offset <= first && first < offset+size {
				plan.Skip = first - offset
			}
			if offset <= last && first < offset+size {
				if part.Size == 0 {
					part.Chunks.Start = i
				}
				part.Chunks.End, part.Size = i+1, part.Size+size
			}
			offset += size
		}
		if part.Size > 0 {
			stored := span{x.offsets[part.Chunks.Start], x.offsets[part.Chunks.End] - 1}
			plan.Terms = append(plan.Terms, part)
			plan.Fetch[part.Hash] = append(plan.Fetch[part.Hash], fetch{part.Chunks, s.signedURL("/xorb/" + part.Hash), stored})
		}
	}
	return plan
}

func (s *Server) signedURL(path string) string {
	signature, _ := s.newGrant(false)
	return s.origins[CDN].URL + path + "?signature=" + signature
}

func (s *Server) cdnRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{kind}/{hash}", func(w http.ResponseWriter, r *http.Request) {
		if _, valid := s.granted(r.URL.Query().Get("signature")); !valid {
			fail(w, http.StatusForbidden, "the signature of %s%s is wrong or has expired", s.origins[CDN].URL, r.URL)
			return
		}
		hash, _ := xet.ParseHash(r.PathValue("hash"))
		s.mu.Lock()
		file, x := s.files[hash], s.xorbs[hash]
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/octet-stream")
		switch kind := r.PathValue("kind"); {
		case kind == "file" && file != nil:
			http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, file.size))
		case kind == "xorb" && x != nil:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(x.body))
		default:
			fail(w, http.StatusNotFound, "no such object")
		}
	})
	return mux
}
