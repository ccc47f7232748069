package hub

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const token = "hf_only_for_the_hub"

var quick = retry.Policy{Retries: 3, Delay: time.Millisecond, Stall: time.Minute}

// scripted returns a client whose every request, to whatever host, is answered by handle. It opens no connection.
func scripted(handle http.HandlerFunc) (*Bucket, *Jobs) {
	client := New(Config{Endpoint: "https://hub.test", Token: token, Retry: quick})
	client.transport = quick.Transport(handlerTransport(handle))
	return &Bucket{client: client, id: "acme/b"}, &Jobs{client: client, namespace: "acme"}
}

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, req)
	resp := recorder.Result()
	resp.Request = req
	return resp, nil
}

func redirectTo(w http.ResponseWriter, location string, status int) {
	w.Header().Set("Location", location)
	w.WriteHeader(status)
}

func serve(w http.ResponseWriter, r *http.Request, text string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
}

func read(t *testing.T, b *Bucket, path string) (string, error) {
	r, err := b.Open(t.Context(), path)
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

func TestTheTokenFollowsNoRedirectToAnotherOrigin(t *testing.T) {
	t.Parallel()
	for location, want := range map[string]string{
		"/moved": "Bearer " + token, "https://HUB.test:443/moved": "Bearer " + token,
		"https://cdn.test/moved": "none", "https://cdn.hub.test/moved": "none", "https://hub.test:8443/moved": "none",
		"https://cdn.test/bounce": "none", "http://hub.test/moved?hush": "", "https://hub.test/%zz?hush": "", "/loop?hush": "",
	} {
		b, _ := scripted(func(w http.ResponseWriter, r *http.Request) {
			switch got := r.Header.Get("Authorization"); {
			case r.URL.Path == "/bounce":
				redirectTo(w, "https://hub.test/moved", http.StatusFound)
			case r.URL.Path != "/moved":
				redirectTo(w, location, http.StatusFound)
			case got == "":
				serve(w, r, "none")
			default:
				serve(w, r, got)
			}
		})
		if got, err := read(t, b, "f"); got != want || want == "" && (fault.CodeOf(err) != "hub_answer" || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: %q, %v", location, got, err)
		}
	}
}

func TestABodyIsRedirectedOnlyWholeAndWithinTheHub(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		location string
		status   int
		follows  bool
	}{{"/moved", 307, true}, {"/moved", 302, false}, {"https://other.test/moved", 307, false}} {
		arrived := ""
		_, jobs := scripted(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.URL.Path == "/moved" {
				arrived = string(body)
				fmt.Fprint(w, `{"id":"1"}`)
				return
			}
			redirectTo(w, c.location, c.status)
		})
		_, err := jobs.Create(t.Context(), JobSpec{Secrets: map[string]string{"KEY": "hush"}})
		if (err == nil) != c.follows || strings.Contains(arrived, "hush") != c.follows {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAListIsWholeOrFails(t *testing.T) {
	t.Parallel()
	for next, want := range map[string]int{"https://hub.test/last": 2, "/last": 2, "https://other.test/last": 0, "/gone": 0, "/loop": 0} {
		b, _ := scripted(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Host != "hub.test":
				t.Errorf("asked %s", r.URL)
			case r.URL.Path == "/gone":
				w.WriteHeader(http.StatusNotFound)
			case r.URL.Path == "/last":
				fmt.Fprint(w, `[{"type":"file","path":"logs/a","new":1},{"type":"file","path":"logs_old/x"},{"type":"directory","path":"logs/d"}]`)
			default:
				w.Header().Set("Link", `</first>; rel="prev", <`+next+`>; rel="next"`)
				fmt.Fprint(w, `[{"type":"file","path":"logs/b"}]`)
			}
		})
		if files, err := b.List(t.Context(), "logs"); len(files) != want || (err == nil) != (want > 0) || errors.Is(err, ErrNotFound) {
			t.Errorf("%s: %v, %v", next, files, err)
		}
	}
}

func FuzzNextLink(f *testing.F) {
	f.Add("https://hub.test/a?b=1,2;rel=next", `<x>; rel="xet-auth"`)
	f.Fuzz(func(t *testing.T, address, other string) {
		if found := nextLink(other); !strings.Contains(other, found) {
			t.Errorf("%q is not in %q", found, other)
		}
		if got := nextLink("<" + address + `>; REL="last next", ` + other); !strings.ContainsAny(address, "<>") && got != address {
			t.Errorf("%q came back as %q", address, got)
		}
	})
}

func TestAResumedDownloadIsTheSameFileOrFails(t *testing.T) {
	t.Parallel()
	const text = "0123456789"
	for name, c := range map[string]struct {
		again http.HandlerFunc
		code  string
	}{
		"ranged":        {func(w http.ResponseWriter, r *http.Request) { serve(w, r, text) }, ""},
		"range ignored": {func(w http.ResponseWriter, r *http.Request) { r.Header.Del("Range"); serve(w, r, text) }, ""},
		"range too late": {func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Range", "bytes=5-")
			serve(w, r, text)
		}, "hub_answer"},
		"other size": {func(w http.ResponseWriter, r *http.Request) { serve(w, r, text+"!") }, "store_changed"},
		"other hash": {func(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-Xet-Hash", "b"); serve(w, r, text) }, "store_changed"},
		"deleted":    {http.NotFound, "store_changed"},
	} {
		b, _ := scripted(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Xet-Hash", "a")
			switch {
			case r.Method == http.MethodPost:
				fmt.Fprint(w, `[{"type":"file","path":"f","size":10}]`)
			case r.Header.Get("Range") == "bytes=4-":
				c.again(w, r)
			default:
				fmt.Fprint(w, text[:4]) // with no length, so the cut looks like the end
			}
		})
		if got, err := read(t, b, "f"); fault.CodeOf(err) != c.code || err == nil && got != text {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestAnEmptyFileNeedNotBeServed(t *testing.T) {
	t.Parallel()
	for size := range 2 {
		b, _ := scripted(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				w.WriteHeader(http.StatusBadRequest)
			}
			fmt.Fprintf(w, `[{"type":"file","path":"f","size":%d}]`, size)
		})
		if _, err := read(t, b, "f"); (err == nil) != (size == 0) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestOnlyTheBucketsRecordSaysWhatCreationDid(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		created   int
		afterward string
		code      string
	}{
		{409, `{"private":true}`, ""}, {403, `{"private":true}`, ""}, {200, `{"private":false}`, "store_public"}, {409, `{"id":"acme/b"}`, "store_public"},
		{403, "", "hub_forbidden"}, {409, "", "hub_forbidden"}, {401, "", "hub_token"},
	} {
		tried := false
		b, _ := scripted(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPost:
				tried = true
				w.WriteHeader(c.created)
			case !tried || c.afterward == "":
				w.WriteHeader(http.StatusNotFound)
			default:
				fmt.Fprint(w, c.afterward)
			}
		})
		if err := b.ProvePrivate(t.Context(), true); fault.CodeOf(err) != c.code {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAnUploadStaysOnHTTPS(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	b, _ := scripted(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, `{"casUrl":"http://cas.test","accessToken":"x","exp":4102444800}`)
	})
	if _, err := b.Upload(t.Context(), strings.NewReader("x"), 1, nil, func(int64) {}); fault.CodeOf(err) != "hub_answer" || requests.Load() != 1 {
		t.Errorf("%v, after %d requests", err, requests.Load())
	}
}
