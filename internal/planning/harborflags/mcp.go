package harborflags

import (
	"slices"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// addServers gives each agent the MCP servers of files in Harbor's or Claude's form.
func (d *draft) addServers(files []string, read ReadFile) error {
	for _, file := range files {
		root, err := readMapping(file, "an MCP config in JSON or YAML", read)
		if err != nil {
			return err
		}
		servers := serversOf(root)
		if len(servers) == 0 {
			return fault.Reject("config_key", "it lists no server under mcpServers or mcp_servers").At(file)
		}
		for _, c := range d.cells {
			c.agent.put("mcp_servers", sequence(slices.Concat(c.agent.get("mcp_servers").items(), servers)...))
		}
	}
	return nil
}

func serversOf(root node) (servers []node) {
	for _, key := range []string{"mcpServers", "mcp_servers", "environment.mcp_servers"} {
		servers = append(servers, root.get(key).items()...)
		for name, fields := range root.get(key).members() {
			server := mapping()
			server.put("name", text(name))
			for key, value := range fields.members() {
				server.set(key, value)
			}
			servers = append(servers, server)
		}
	}
	for _, server := range servers {
		switch kind := server.take("type"); {
		case !server.get("transport").empty():
		case kind.Node != nil && kind.Value == "http":
			server.put("transport", text("streamable-http"))
		case kind.Node != nil:
			server.put("transport", kind)
		case !server.get("command").empty():
			server.put("transport", text("stdio"))
		}
	}
	return servers
}
