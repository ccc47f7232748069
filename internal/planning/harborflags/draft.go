package harborflags

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// harborConcurrency is Harbor's default.
const harborConcurrency = "4"

// draft is a manifest in the making.
type draft struct {
	name, path string
	cells      []cell
	// rest holds the blocks after execution.
	benchmark, execution, rest node
	warnings                   []*fault.Error
}

// cell is one entry of Harbor's agents. model is empty if it has none.
type cell struct{ agent, model node }

// ReadFile reads at most limit bytes of a file. what says in messages what it should be.
type ReadFile func(name, what string, limit int64) ([]byte, error)

// YAML returns the manifest that the flags make, or the one in file as they narrow it, and warnings.
// Paths stay as they were written: those of flags start at the working directory, and those of a file beside it.
func (f *Flags) YAML(ctx context.Context, file string, read ReadFile) (written []byte, warnings []*fault.Error, err error) {
	if file == "" {
		written, warnings, err = f.compose(ctx, read)
	} else if written, err = read(file, "a run manifest", manifest.MaxBytes); err == nil && f.Given() {
		written, err = f.narrow(file, written)
	}
	return written, append(warnings, f.unused()...), err
}

func (f *Flags) compose(ctx context.Context, read ReadFile) ([]byte, []*fault.Error, error) {
	d := &draft{benchmark: mapping(), execution: mapping(), rest: mapping()}
	d.benchmark.block("source")
	if err := d.readConfig(f.Configs, read); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(d.chooseAgents(f), d.addServers(f.MCPConfigs, read), d.chooseSettings(f), d.chooseTasks(ctx, f)); err != nil {
		return nil, nil, err
	}
	for _, c := range d.cells {
		c.settle(f)
		if err := attachCode(ctx, c.agent, f.AgentSource); err != nil {
			return nil, nil, err
		}
	}
	d.placeSecrets(f.Secrets)
	written, err := d.document().bytes()
	if err == nil {
		err = validate(written)
	}
	return written, d.warnings, err
}

// validate parses what was written. Its faults lose their lines, which are of no file.
func validate(written []byte) error {
	m, err := manifest.Parse("", written)
	if err == nil {
		_, err = m.CheckNames()
	}
	if list, ok := errors.AsType[*fault.List](err); ok {
		all, _ := list.All()
		for _, f := range all {
			f.Line = 0
		}
	}
	return err
}

func (d *draft) chooseAgents(f *Flags) error {
	if f.Agent != "" || len(d.cells) == 0 {
		agent, key := mapping(), "name"
		if strings.Contains(f.Agent, ":") && !strings.HasPrefix(f.Agent, "acp:") {
			key = "import_path"
		}
		agent.put(key, text(cmp.Or(f.Agent, "oracle")))
		d.cells = []cell{{agent, mapping()}}
	}
	if len(f.Models) > 0 {
		var cells []cell
		for _, c := range d.cells {
			for _, name := range f.Models {
				model := mapping()
				model.put("name", text(name))
				cells = append(cells, cell{expanded(c.agent), model})
			}
		}
		d.cells = cells
	}
	for _, c := range d.cells {
		for _, option := range [][2]string{{"base_url", f.BaseURL}, {"api_key_name", f.APIKeyName}, {"api_format", f.APIFormat}, {"bill_to", f.BillTo}} {
			if option[1] != "" && c.model.empty() {
				return fault.Usage("--%s needs a model", strings.ReplaceAll(option[0], "_", "-")).WithHint("name it with -m PROVIDER/NAME")
			} else if option[1] != "" {
				c.model.put(option[0], text(option[1]))
			}
		}
		c.agent.add("skills", f.Skills...)
		if err := cmp.Or(assign(c.agent, "parameters", "--ak", f.AgentKwargs, argument), assign(c.agent, "env", "--ae", f.AgentEnv, text)); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) chooseSettings(f *Flags) error {
	if name := f.environment(); name != "" {
		environment, key := d.execution.block("environment"), "type"
		environment.take("type")
		if environment.take("import_path"); strings.Contains(name, ":") {
			key = "import_path"
		}
		environment.put(key, text(name))
	}
	for _, flag := range f.set() {
		d.place(flag)
	}
	if kind, topology, _ := strings.Cut(f.TPU, "="); topology != "" {
		d.execution.put("environment.override_tpu.type", text(strings.TrimSpace(kind)))
		d.execution.put("environment.override_tpu.topology", text(strings.TrimSpace(topology)))
	} else if f.TPU != "" {
		return fault.Usage("--override-tpu takes TYPE=TOPOLOGY")
	}
	forTasks := slices.DeleteFunc(f.Variables(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return manifest.IsReserved(name) // these steer the launch
	})
	return cmp.Or(
		assign(d.execution, "environment.kwargs", "--ek", f.EnvironmentKwargs, argument),
		assign(d.execution, "verifier.kwargs", "--verifier-kwarg", f.VerifierKwargs, argument),
		assign(d.execution, "verifier.env", "--ve", f.VerifierEnv, text), assign(d.execution, "env", "--env", forTasks, text),
	)
}

// place puts a flag that has a key into the manifest. A list adds to that of a job config, unless it has the tag replaces.
func (d *draft) place(flag setFlag) {
	key := flag.tag.Get("key")
	var parents []node
	switch block, path, _ := strings.Cut(key, "."); block {
	case "":
	case "agent":
		for _, c := range d.cells {
			parents, key = append(parents, c.agent), path
		}
	case "execution":
		parents, key = []node{d.execution}, path
	default:
		parents = []node{d.rest}
	}
	for _, parent := range parents {
		switch {
		case flag.has("replaces"):
			parent.put(key, texts(flag.values...))
		case flag.kind == reflect.Slice:
			parent.add(key, flag.values...)
		case flag.kind == reflect.Bool || flag.has("number"):
			parent.put(key, literal(flag.values[0]))
		default:
			parent.put(key, text(flag.values[0]))
		}
	}
}

// assign sets KEY=VALUE pairs in the mapping at path. A pair is never echoed, since it may be a secret.
func assign(parent node, path, flag string, pairs []string, read func(string) node) error {
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return fault.Usage("%s takes KEY=VALUE", flag)
		}
		parent.block(path).set(strings.TrimSpace(key), read(strings.TrimSpace(value)))
	}
	return nil
}

// argument reads a value as Harbor reads a kwarg: as JSON or one of Python's constants, or else as a string.
func argument(value string) node {
	spelt := cmp.Or(map[string]string{"True": "true", "False": "false", "None": "null"}[value], value)
	if !json.Valid([]byte(spelt)) {
		return text(value)
	}
	return fromJSON([]byte(spelt))
}

// settle moves what Harbor keeps among an agent's arguments to the fields that a manifest has for it.
func (c cell) settle(f *Flags) {
	if c.agent.get("name").empty() && c.agent.get("import_path").empty() {
		c.agent.put("name", text("oracle"))
	}
	parameters := c.agent.get("parameters")
	if version := parameters.take("version"); !version.empty() {
		c.agent.put("revision", text(version.Value))
	}
	if !c.model.empty() {
		if address := parameters.take("api_base"); !address.empty() && c.model.get("base_url").empty() {
			c.model.put("base_url", address)
		}
		key := manifest.ProviderKey(c.model.scalar("name"))
		if !c.model.get("base_url").empty() && c.model.get("api_key_name").empty() && slices.Contains(f.Secrets, key) {
			c.model.put("api_key_name", text(key))
		}
	}
	if parameters.empty() {
		c.agent.take("parameters")
	}
}

// placeSecrets lists each secret where it is used: NAME=${NAME} in its block, and the other typed ones for Harbor's process.
func (d *draft) placeSecrets(typed []string) {
	var placed []string
	blocks := []node{d.execution.get("verifier")}
	for _, c := range d.cells {
		blocks = append(blocks, c.agent)
		placed = append(placed, cmp.Or(c.model.scalar("api_key_name"), manifest.ProviderKey(c.model.scalar("name"))))
	}
	environment := d.execution.get("environment")
	for _, block := range append(blocks, environment) {
		for name, value := range block.get("env").members() {
			read, hasDefault := manifest.Reference(value.Value)
			if read == "" || !slices.Contains(typed, read) && (hasDefault || !secretscan.MayHoldSecret(read)) {
				continue
			}
			if placed = append(placed, read); read != name || block == environment {
				d.execution.add("secrets", read)
				continue
			}
			block.get("env").take(name)
			block.add("secrets", name)
		}
		if block.get("env").empty() {
			block.take("env")
		}
	}
	for _, name := range typed {
		if !slices.Contains(placed, name) {
			d.execution.add("secrets", name)
		}
	}
}

func (d *draft) document() node {
	root := mapping()
	root.put("api_version", text("harbor-hf/v1alpha1"))
	root.put("kind", text("Experiment"))
	root.put("metadata.name", text(manifest.IDFor(d.name)))
	root.put("benchmark", d.benchmark)
	root.put("matrix", d.matrix())
	if d.execution.get("concurrent_trials").empty() {
		d.execution.put("concurrent_trials", plain(harborConcurrency))
	}
	if root.get("matrix.models").empty() { // Harbor bounds each trial, and not the job
		d.execution.put("timeout_seconds", plain(strconv.Itoa(manifest.MaxWaveSeconds)))
	}
	if e := d.execution.get("environment"); e.index("type") == 0 && len(e.Content) == 2 {
		d.execution.put("environment", e.get("type"))
	}
	root.put("execution", d.execution)
	root.Content = append(root.Content, d.rest.Content...)
	tidy(root.Node)
	return root
}

// matrix lists each distinct model and agent once, with rules if not every pair is a cell.
func (d *draft) matrix() node {
	var models, agents profiles
	pairs := map[[2]string]bool{}
	rules := sequence()
	for _, c := range d.cells {
		rule := mapping()
		pair := [2]string{1: agents.id(c.agent)}
		if !c.model.empty() {
			pair[0] = models.id(c.model)
		}
		if !pairs[pair] {
			// An agent without a model is paired with the first, which it does not ask.
			rule.put("models", texts(cmp.Or(pair[0], d.firstModel(&models))))
			rule.put("agents", texts(pair[1]))
			pairs[pair], rules.Content = true, append(rules.Content, rule.Node)
		}
	}
	matrix := mapping()
	if len(models.nodes) > 0 {
		matrix.put("models", models.list())
	}
	if matrix.put("agents", agents.list()); len(pairs) < len(models.nodes)*len(agents.nodes) {
		matrix.put("include", rules)
	}
	return matrix
}

func (d *draft) firstModel(models *profiles) string {
	if i := slices.IndexFunc(d.cells, func(c cell) bool { return !c.model.empty() }); i >= 0 {
		return models.id(d.cells[i].model)
	}
	return ""
}

// profiles are the distinct models or agents of a config.
type profiles struct {
	nodes          []node
	spellings, ids []string
}

// id returns the id of a profile, and adds it if it is new. One whose default id is taken gets its own.
func (p *profiles) id(profile node) string {
	spelt, _ := profile.bytes() // the whole document is encoded later, and reports any error
	if i := slices.Index(p.spellings, string(spelt)); i >= 0 {
		return p.ids[i]
	}
	name := cmp.Or(profile.scalar("name"), profile.scalar("import_path"))
	separator := "/"
	if profile.get("name").empty() {
		separator = ":"
	}
	id := manifest.IDFor(name[strings.LastIndex(name, separator)+1:])
	if profile = expanded(profile); slices.Contains(p.ids, id) {
		id = manifest.IDFor(strconv.Itoa(len(p.ids)+1) + "-" + id)
		profile.put("id", text(id))
	}
	p.nodes, p.spellings, p.ids = append(p.nodes, profile), append(p.spellings, string(spelt)), append(p.ids, id)
	return id
}

// list writes a profile that has only a name as that name.
func (p *profiles) list() node {
	list := slices.Clone(p.nodes)
	for i, profile := range list {
		if len(profile.Content) == 2 && profile.index("name") == 0 {
			list[i] = profile.get("name")
		}
	}
	return sequence(list...)
}
