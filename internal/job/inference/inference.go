// Package inference gives the agent of a matrix cell the way to its model: the address of the router or of an
// endpoint, and either the key or, if the agent can reach loopback, a capability for the broker.
package inference

import (
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

// HubToken is the variable of the Job's token for the Hub, which is also the key to an endpoint.
const HubToken = "HF_TOKEN"

// Asks reports whether the cell's agent asks a model.
func Asks(cell manifest.Cell) bool { return cell.Deployment != nil && cell.Agent.NeedsInference() }

// Secret names the variable that holds the key to the cell's model.
func Secret(cell manifest.Cell) string {
	if provider := cell.Provider(); provider != nil {
		return provider.TokenSecretName
	}
	return HubToken
}

// servedModel is the name that the server knows the model by.
func servedModel(cell manifest.Cell) string {
	if provider := cell.Provider(); provider != nil {
		return provider.RoutedModel()
	}
	return cell.Endpoint().Endpoint.ServedModelName
}

// HarborModel is the agent's model_name, or "" if it has none.
func HarborModel(cell manifest.Cell) string {
	if !Asks(cell) {
		return ""
	}
	return "openai/" + servedModel(cell)
}
