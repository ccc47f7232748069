package s3store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// metadataTimeout is how long a machine outside AWS waits to learn that it has no credentials.
	metadataTimeout = 2 * time.Second
	identityTimeout = time.Minute
	// expiryMargin is how long before their end credentials are renewed.
	expiryMargin = 30 * time.Second
)

// provider is a [credentials.Provider] over a config. Unlike minio-go's chain, it stops at the first source
// that is configured, and never falls back to anonymous requests.
type provider struct {
	*config
	last credentials.Value
}

// RetrieveWithCredContext implements [credentials.Provider].
func (p *provider) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := lookup{p.config, cc}.first()
	if err != nil {
		return credentials.Value{}, fault.Env("no_credentials", "no AWS credentials: %s", err.Error()).
			WithHint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	}
	value.SignerType = credentials.SignatureV4
	p.last = value
	return value, nil
}

// Retrieve implements [credentials.Provider].
func (p *provider) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

// IsExpired implements [credentials.Provider].
func (p *provider) IsExpired() bool {
	return p.last.AccessKeyID == "" || !p.last.Expiration.IsZero() && time.Until(p.last.Expiration) < expiryMargin
}

// lookup is one search for credentials.
type lookup struct {
	*config
	cc *credentials.CredContext
}

// first asks the sources in the order of the AWS CLI.
func (l lookup) first() (credentials.Value, error) {
	profile := l.profile(l.name)
	switch {
	case strings.TrimSpace(l.getenv("AWS_ACCESS_KEY_ID")+l.getenv("AWS_SECRET_ACCESS_KEY")) != "":
		return l.fromEnvironment()
	case l.getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return l.fromWebIdentity(nil)
	case profile["role_arn"]+profile["aws_access_key_id"]+profile["credential_process"]+profile["sso_session"]+profile["sso_start_url"] != "":
		return l.fromProfile(l.name, nil)
	case l.inContainer():
		return l.fromContainer()
	}
	value, err := l.fromInstance()
	return value, from("none in the environment or a profile", err)
}

func from(source string, err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", source, err)
	}
	return err
}

func (l lookup) ask(source string, p credentials.Provider) (credentials.Value, error) {
	value, err := p.RetrieveWithCredContext(l.cc)
	if err == nil && (value.AccessKeyID == "" || value.SecretAccessKey == "") {
		err = errors.New("a key is empty")
	}
	return value, from(source, err)
}

func keys(source, id, secret, token string) (credentials.Value, error) {
	value := credentials.Value{AccessKeyID: strings.TrimSpace(id), SecretAccessKey: strings.TrimSpace(secret), SessionToken: strings.TrimSpace(token)}
	if value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return credentials.Value{}, fmt.Errorf("%s lacks the access key id or the secret access key", source)
	}
	return value, nil
}

func (l lookup) fromEnvironment() (credentials.Value, error) {
	return keys("the environment", l.getenv("AWS_ACCESS_KEY_ID"), l.getenv("AWS_SECRET_ACCESS_KEY"), l.getenv("AWS_SESSION_TOKEN"))
}

// fromProfile takes the names of the profiles whose roles led here. A source profile's own keys win over its role.
func (l lookup) fromProfile(name string, via []string) (credentials.Value, error) {
	profile, source := l.profile(name), "the profile "+fault.Quote(name)
	switch hasKeys := profile["aws_access_key_id"] != ""; {
	case profile["role_arn"] != "" && (len(via) == 0 || !hasKeys):
		if slices.Contains(via, name) {
			return credentials.Value{}, fmt.Errorf("%s is its own source_profile", source)
		}
		value, err := l.fromRole(profile, append(via, name))
		return value, from(source, err)
	case !hasKeys && profile["sso_session"]+profile["sso_start_url"] != "":
		return l.ask(source, &credentials.FileAWSCredentials{Profile: name})
	case !hasKeys && profile["credential_process"] != "":
		value, err := fromProcess(profile["credential_process"])
		return value, from(source+": credential_process", err)
	}
	return keys(source, profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"])
}

func (l lookup) fromRole(role settings, via []string) (base credentials.Value, err error) {
	switch source := role["credential_source"]; {
	case role["mfa_serial"] != "":
		err = errors.New(`its role asks for an MFA code, so first run: eval "$(aws configure export-credentials --format env)"`)
	case role["web_identity_token_file"] != "":
		return l.fromWebIdentity(role)
	case role["source_profile"] != "":
		base, err = l.fromProfile(role["source_profile"], via)
	case strings.EqualFold(source, "Environment"):
		base, err = l.fromEnvironment()
	case strings.EqualFold(source, "EcsContainer") && l.inContainer():
		base, err = l.fromContainer()
	case strings.EqualFold(source, "Ec2InstanceMetadata"):
		base, err = l.fromInstance()
	default:
		err = errors.New("its role_arn needs a source_profile, a web_identity_token_file or a credential_source that this machine has")
	}
	if err != nil {
		return credentials.Value{}, err
	}
	seconds, _ := strconv.Atoi(role["duration_seconds"]) // zero is the server's default
	return l.ask("assuming its role", &credentials.STSAssumeRole{
		Client: &http.Client{Timeout: identityTimeout}, STSEndpoint: l.stsEndpoint(),
		Options: credentials.STSAssumeRoleOptions{
			AccessKey: base.AccessKeyID, SecretKey: base.SecretAccessKey, SessionToken: base.SessionToken,
			RoleARN: role["role_arn"], RoleSessionName: cmp.Or(role["role_session_name"], "hfpipe"), ExternalID: role["external_id"],
			DurationSeconds: seconds, Location: cmp.Or(l.region, "us-east-1"),
		},
	})
}

func (l lookup) stsEndpoint() string {
	switch configured := l.endpointOf("sts"); {
	case configured != "":
		return configured
	case l.region == "":
		return credentials.DefaultSTSRoleEndpoint
	case strings.HasPrefix(l.region, "cn-"):
		return "https://sts." + l.region + ".amazonaws.com.cn"
	}
	return "https://sts." + l.region + ".amazonaws.com"
}

// fromWebIdentity takes a role from a profile, or with nil the one that the environment names.
func (l lookup) fromWebIdentity(role settings) (credentials.Value, error) {
	iam := &credentials.IAM{Client: &http.Client{Timeout: identityTimeout}, Endpoint: l.stsEndpoint()}
	iam.EKSIdentity.TokenFile = cmp.Or(role["web_identity_token_file"], l.getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))
	iam.EKSIdentity.RoleARN, iam.EKSIdentity.RoleSessionName = role["role_arn"], role["role_session_name"]
	return l.ask("the web identity", iam)
}

func (l lookup) inContainer() bool {
	return l.getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+l.getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != ""
}

func (l lookup) fromContainer() (credentials.Value, error) {
	return l.ask("the container's role", &credentials.IAM{Client: unproxied(identityTimeout)})
}

func (l lookup) fromInstance() (credentials.Value, error) {
	if strings.EqualFold(l.getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return credentials.Value{}, errors.New("instance metadata is disabled")
	}
	endpoint := cmp.Or(l.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), l.profile(l.name)["ec2_metadata_service_endpoint"])
	return l.ask("instance metadata", &credentials.IAM{Client: unproxied(metadataTimeout), Endpoint: strings.TrimRight(endpoint, "/")})
}

func unproxied(timeout time.Duration) *http.Client {
	return &http.Client{Transport: &http.Transport{}, Timeout: timeout}
}

// fromProcess runs a command line from the user's own settings. It keeps our terminal, where it may prompt,
// but not our stdin, which may be a bundle. No error repeats its output.
func fromProcess(command string) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*identityTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Second
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) { // an agent that it started may keep the pipe
		return credentials.Value{}, err
	}
	var printed struct {
		Version                                    int
		AccessKeyID, SecretAccessKey, SessionToken string
		Expiration                                 time.Time
	}
	if json.Unmarshal(out, &printed) != nil || printed.Version != 1 {
		return credentials.Value{}, errors.New(`its output is not JSON with "Version": 1`)
	}
	value, err := keys("its output", printed.AccessKeyID, printed.SecretAccessKey, printed.SessionToken)
	value.Expiration = printed.Expiration
	return value, err
}
