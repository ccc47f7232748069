package layout

// Variables by which a launcher steers a Job.
const (
	// RetryFailedVariable, set to 1, has an attempt give fresh tries to the trials that ended without a score.
	RetryFailedVariable = "HFPIPE_RETRY_FAILED"
	// SpoolVariable names a directory that outlasts the Job. Finished tries wait there until the output has taken them.
	SpoolVariable = "HFPIPE_SPOOL"
	// HomeVariable is the user's home, where the Job's own HOME is an empty one.
	HomeVariable = "HFPIPE_HOME"
)

// HostVariables names the variables of the machine that Harbor may see: what it takes to find programs, Docker, a
// proxy and certificates. A task can read any variable that Harbor has, so none of these is meant to hold a secret.
var HostVariables = []string{
	"PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "PYTHONPATH", "PYTHONUSERBASE",
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY", "DOCKER_DEFAULT_PLATFORM",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
	"HARBOR_TELEMETRY", "LITELLM_LOCAL_MODEL_COST_MAP",
}

// JobVariables names those that the Job reads itself, and that a user may set for it.
var JobVariables = []string{
	"HFPIPE_ROUTER_URL", "HFPIPE_ENDPOINTS_URL", "HFPIPE_JUDGE_URL", "HF_ENDPOINT",
	"HFPIPE_RETRIES", "HFPIPE_RETRY_DELAY", "HFPIPE_STALL_TIMEOUT", "HFPIPE_CACHE", SpoolVariable,
}
