//go:build !unix

package pgtest

import "context"

// joinShared starts a container for this process alone. The embedded server needs Unix.
func joinShared() (string, error) { return startContainer(context.Background()) }
