package s3store

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	hubGateway      = "s3.hf.co"
)

// config is the AWS configuration, read as the AWS CLI reads it. aws-sdk-go-v2/config would do this too,
// but adds a megabyte to the toolkit that every Job downloads.
type config struct {
	getenv   func(string) string
	files    []*ini.File // the later one wins
	name     string      // of the profile in use
	endpoint *url.URL
	region   string
}

// settings are the keys of a section. A nested one is named PARENT.KEY.
type settings map[string]string

func loadConfig(getenv func(string) string) (*config, error) {
	c := &config{getenv: getenv, name: cmp.Or(getenv("AWS_PROFILE"), getenv("AWS_DEFAULT_PROFILE"), "default")}
	folder := filepath.Join(getenv("HOME"), ".aws")
	err := cmp.Or(
		c.read(cmp.Or(getenv("AWS_CONFIG_FILE"), filepath.Join(folder, "config"))),
		c.read(cmp.Or(getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(folder, "credentials"))))
	if err != nil {
		return nil, err
	}
	profile := c.profile(c.name)
	if len(profile) == 0 && c.name != "default" {
		return nil, fault.Usage("AWS_PROFILE is %q, and no AWS config or credentials file has that profile", c.name)
	}
	if services := profile["services"]; services != "" && len(c.section("services "+services)) == 0 {
		return nil, fault.Usage("the AWS profile %q names the services %q, and there is no such section", c.name, services)
	}
	c.region = cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"), profile["region"])
	c.endpoint, err = parseEndpoint(cmp.Or(c.endpointOf("s3"), defaultEndpoint))
	return c, err
}

func parseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err == nil && strings.EqualFold(u.Hostname(), hubGateway) {
		return nil, fault.Usage("the S3 endpoint is the Hub's gateway, which redirects downloads and keeps no checksum").
			WithHint("use the Bucket itself: --store hf://buckets/NAMESPACE/NAME, with HF_TOKEN")
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return nil, fault.Usage("the S3 endpoint must be http(s)://HOST[:PORT], without a user, path or query").
			WithHint("check AWS_ENDPOINT_URL, or the profile's endpoint_url")
	}
	return u, nil
}

// endpointOf returns the address that is configured for a service, or "".
func (c *config) endpointOf(service string) string {
	profile := c.profile(c.name)
	if strings.EqualFold(cmp.Or(c.getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"), profile["ignore_configured_endpoint_urls"]), "true") {
		return ""
	}
	nested := service + ".endpoint_url"
	return strings.TrimSpace(cmp.Or(c.getenv("AWS_ENDPOINT_URL_"+strings.ToUpper(service)), c.getenv("AWS_ENDPOINT_URL"),
		c.section("services " + profile["services"])[nested], profile[nested], profile["endpoint_url"]))
}

func (c *config) read(path string) error {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true, PreserveSurroundedQuote: true, SpaceBeforeInlineComment: true}, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.Env("io", "cannot read the AWS settings: %w", failed.Err).At(path)
	} else if err != nil { // its text quotes a line, which may be a key
		return fault.Usage("the AWS settings are not in INI format").At(path)
	}
	c.files = append(c.files, file)
	return nil
}

func (c *config) profile(name string) settings {
	return c.section(name, "profile "+name, `profile "`+name+`"`)
}

// section merges the sections that have any of the names.
func (c *config) section(names ...string) settings {
	found := settings{}
	for _, file := range c.files {
		for _, name := range names {
			section, err := file.GetSection(name)
			if err != nil {
				continue
			}
			for _, key := range section.Keys() {
				found.set(key.Name(), key.Value())
				for _, line := range key.NestedValues() {
					inner, value, _ := strings.Cut(line, "=")
					found.set(key.Name()+"."+strings.TrimSpace(inner), strings.TrimSpace(value))
				}
			}
		}
	}
	return found
}

func (s settings) set(key, value string) {
	if key != "credential_process" { // there, quotes hold a path together
		value = strings.Trim(value, `"'`)
	}
	s[key] = value
}
