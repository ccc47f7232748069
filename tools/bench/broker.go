package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

func init() { topics["broker"] = benchBroker }

const streamPause = 100 * time.Millisecond

// benchBroker times the same calls to a model on loopback, directly and through the real command, in turns.
func benchBroker(b *bench) error {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, "data: %s\n", strings.Repeat("word ", 200))
		if strings.HasSuffix(r.URL.Path, "/responses") {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(streamPause)
			fmt.Fprintln(w, "data: [DONE]")
		}
	}))
	defer upstream.Close()
	broker := exec.Command("hf-broker", "--upstream", upstream.URL, "--key-env", "BENCH_KEY", "--model", "m", "--",
		"sh", "-c", `echo "$OPENAI_BASE_URL $OPENAI_API_KEY"; cat`)
	broker.Env = append(os.Environ(), "BENCH_KEY=a-key-for-the-bench")
	keepAlive, _ := broker.StdinPipe()
	lease, _ := broker.StdoutPipe()
	if err := broker.Start(); err != nil {
		return err
	}
	defer func() { keepAlive.Close(); _ = broker.Wait() }()
	var base, token string
	if _, err := fmt.Fscan(lease, &base, &token); err != nil {
		return err
	}

	b.row("median time to the first line\tdirect\tbrokered\tadded ms")
	for _, c := range []struct {
		name, path   string
		bytes, calls int
		boundMillis  float64
	}{
		{"request of 4 KiB", "/chat/completions", 4 << 10, 600, 1},
		{"request of 64 KiB", "/chat/completions", 64 << 10, 300, 1},
		{"stream that pauses for " + streamPause.String(), "/responses", 4 << 10, 9, streamPause.Seconds() * 1000 / 10},
	} {
		body := fmt.Sprintf(`{"model":"m","input":[],"messages":[{"role":"user","content":%q}]}`, strings.Repeat("word ", c.bytes/5))
		var times [2][]time.Duration
		for range c.calls {
			for i, url := range []string{upstream.URL, base} {
				took, err := timeToFirstLine(url+c.path, token, body)
				if err != nil {
					return err
				}
				times[i] = append(times[i], took)
			}
		}
		direct, brokered := slices.Sorted(slices.Values(times[0]))[c.calls/2], slices.Sorted(slices.Values(times[1]))[c.calls/2]
		added := (brokered - direct).Seconds() * 1000
		b.row("%s\t%v\t%v\t%.3f %s", c.name, direct.Round(time.Microsecond), brokered.Round(time.Microsecond), added, verdict(added, c.boundMillis))
	}
	return nil
}

func timeToFirstLine(url, token, body string) (time.Duration, error) {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	first, _ := bufio.NewReader(response.Body).ReadString('\n')
	took := time.Since(start)
	if !strings.HasPrefix(first, "data: ") {
		return 0, fmt.Errorf("%s: %s", response.Status, first)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return took, err
}
