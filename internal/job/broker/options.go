package broker

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The ceilings of a lease. The first two are also its defaults.
const (
	MaxRequests      = 1000 // for each trial
	MaxRequestBytes  = 32 << 20
	MaxResponseBytes = 1 << 30
	MaxTTL           = 7 * 24 * time.Hour
)

const (
	defaultResponseBytes = 64 << 20 // a stream spends some 270 bytes on each token
	defaultTTL           = 24 * time.Hour
	maxAttempts          = 10
)

// Options describe a lease. A zero value stands for the default.
type Options struct {
	Upstream  string // base URL, as a client would use it: https://router.huggingface.co/v1
	Key       string // empty for a server that needs none
	Model     string
	PlainHTTP bool   // the key may go to an http address beyond loopback
	BillTo    string // the Hugging Face organization that pays
	// ModelOnly leaves a request's reasoning effort and choice of provider as they are.
	ModelOnly bool
	// ReasoningEffort replaces that of every request. When it is empty, a request's own is removed.
	ReasoningEffort string
	// Parameters are set in every request, over the caller's.
	Parameters map[string]json.RawMessage

	Trials           int // how many trials share the lease
	MaxRequests      int64
	MaxRequestBytes  int64
	MaxResponseBytes int64
	TTL              time.Duration

	MaxConcurrent int           // calls beyond it wait for their turn; default: no limit
	MinInterval   time.Duration // between the starts of two upstream calls
	Timeout       time.Duration // for the upstream's answer to begin; default: none
	MaxAttempts   int           // upstream calls for one request, when they end in 429, 5xx or no answer; default: 1
	WakeTime      time.Duration // how long 502 and 503 mean that the server is starting, and use up no attempt

	Budget *budget.Budget // once it is exhausted, calls are refused; leases may share one
	Prices budget.Prices

	Warn func(*fault.Error) // hears why the upstream first gave no answer, which a dropped connection cannot say
}

// settle checks o, fills in its defaults, and returns the upstream's address.
func (o *Options) settle() (*url.URL, error) {
	var faults fault.List
	o.Key = strings.TrimSpace(o.Key)
	upstream, wrong := parseUpstream(o.Upstream, o.Key != "" && !o.PlainHTTP)
	if wrong != nil {
		faults.Add(wrong)
	}
	if strings.ContainsFunc(o.Key+o.BillTo, unicode.IsControl) {
		faults.Add(fault.Usage("the model key and the organization to bill must each be one line"))
	}
	if o.Warn == nil {
		o.Warn = func(*fault.Error) {}
	}
	o.MaxResponseBytes = cmp.Or(o.MaxResponseBytes, defaultResponseBytes)
	if strings.TrimSpace(o.Model) == "" {
		faults.Add(fault.Usage("the model to pin is empty"))
	}
	for name, value := range o.Parameters {
		if !json.Valid(value) {
			faults.Add(fault.Usage("the value of the parameter %q is not JSON", name))
		}
	}
	for _, limit := range []struct {
		name    string
		value   *int64
		ceiling int64
	}{
		{"requests", &o.MaxRequests, MaxRequests * int64(max(o.Trials, 1))},
		{"request bytes", &o.MaxRequestBytes, MaxRequestBytes},
		{"response bytes", &o.MaxResponseBytes, MaxResponseBytes},
	} {
		if *limit.value = cmp.Or(*limit.value, limit.ceiling); *limit.value < 0 || *limit.value > limit.ceiling {
			faults.Add(fault.Usage("the limit on %s is %d, want 1 to %d", limit.name, *limit.value, limit.ceiling).
				WithHint("a lease can only lower the ceiling"))
		}
	}
	if o.TTL = cmp.Or(o.TTL, defaultTTL); o.TTL < 0 || o.TTL > MaxTTL {
		faults.Add(fault.Usage("the lease would last %v, want a positive time up to %v", o.TTL, MaxTTL))
	}
	if o.MaxConcurrent < 0 || o.MinInterval < 0 || o.Timeout < 0 || o.MaxAttempts < 0 {
		faults.Add(fault.Usage("concurrency, interval, timeout and attempts cannot be negative"))
	}
	o.MaxAttempts = min(max(o.MaxAttempts, 1), maxAttempts)
	return upstream, faults.Err()
}

// parseUpstream never echoes the address: one that is refused may hold a key.
func parseUpstream(address string, needsTLS bool) (*url.URL, *fault.Error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fault.Usage("the upstream is not an http or https URL").WithHint("give the API's base, such as https://router.huggingface.co/v1")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fault.Usage("the upstream URL may have no user, query or fragment").WithHint("the key comes from an environment variable")
	}
	if host, _ := netip.ParseAddr(u.Hostname()); needsTLS && u.Scheme == "http" && u.Hostname() != "localhost" && !host.IsLoopback() {
		return nil, fault.Usage("the key would cross the network in the clear").WithHint("use https, or forward the upstream to a loopback port")
	}
	return u, nil
}
