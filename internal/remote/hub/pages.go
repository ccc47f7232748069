package hub

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// allPages returns the items of every page of a list. Only the first page can fail with [ErrNotFound]:
// half a list must never pass for an empty one.
func allPages[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var items []T
	seen := map[string]bool{}
	for address := c.config.Endpoint + path; ; {
		req, err := newRequest(ctx, http.MethodGet, address, c.config.Token, "", nil)
		if err != nil {
			return nil, err
		}
		var page []T
		var header http.Header
		err = c.config.Retry.Do(ctx, func() (err error) {
			page = nil
			header, err = c.exchange(req, &page)
			return err
		})
		if errors.Is(err, ErrNotFound) && len(seen) > 0 {
			return nil, badAnswer(req, "the list vanished between two pages")
		} else if err != nil {
			return nil, err
		}
		date, _ := http.ParseTime(header.Get("Date"))
		for i := range page {
			if item, ok := any(&page[i]).(interface{ observedAt(time.Time) }); ok {
				item.observedAt(date)
			}
		}
		items, seen[address] = append(items, page...), true
		link := nextLink(strings.Join(header.Values("Link"), ","))
		if link == "" {
			return items, nil
		}
		next, err := req.URL.Parse(link)
		if err != nil || !sameOrigin(next, req.URL) {
			return nil, badAnswer(req, "refusing a next page that is not on the Hub's origin")
		}
		if address = next.String(); seen[address] {
			return nil, badAnswer(req, "the pages of the list form a loop")
		}
	}
}

var (
	linkPattern     = regexp.MustCompile(`<([^<>]*)>([^<]*)`)
	relationPattern = regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,"]+))`)
)

// nextLink returns the address that a Link header marks as next, or "".
func nextLink(header string) string {
	for _, link := range linkPattern.FindAllStringSubmatch(header, -1) {
		relation := relationPattern.FindStringSubmatch(link[2])
		if relation != nil && slices.Contains(strings.Fields(strings.ToLower(relation[1]+relation[2])), "next") {
			return link[1]
		}
	}
	return ""
}
