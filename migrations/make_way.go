package migrations

import (
	_ "embed"
	"slices"

	"github.com/sluice/sluice/migrations/internal/source"
)

// firstRelease is the oldest schema on which anyone runs a node.
const firstRelease = 12

//go:embed make_way.sql
var makeWay string

// makingWay has a version that leaves builds behind begin by waiting for their nodes. So does each
// version before it, so that an upgrade that is refused has changed nothing, and a script that is one
// transaction does not wait for nodes that its own locks hold up.
func makingWay(sources []source.Version) []source.Version {
	sources = slices.Clone(sources)
	needed := false
	for i, v := range slices.Backward(sources) {
		needed = needed || v.LeavesBehind
		if needed && !v.Alone && v.Number > firstRelease {
			sources[i].Up = makeWay + "\n" + v.Up
		}
	}
	return sources
}
