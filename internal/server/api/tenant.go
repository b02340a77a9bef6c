package api

import (
	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/routing"
)

// oneTenant is a parameter that [settle] fills in if it is left out. With a default in its tag, huma would do so first.
type oneTenant string

func (oneTenant) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Default: routing.DefaultTenant, Description: "Whose it is. A caller that is confined to one tenant has that as its default."}
}
