package sluice

import (
	"encoding/json"
	"strings"

	"github.com/sluice/sluice/recovery"
)

// Health is how a node stands.
type Health struct {
	// Ready says that the node is running, that it has the database, that recovery has not failed, and that nothing is stalled.
	Ready bool `json:"ready"`
	// Draining says that it has been told to stop or is left behind, and claims nothing more.
	Draining bool `json:"draining"`
	// LeftBehind says that a migration needs a newer build. The node drains and then idles, and stays ready for requests.
	LeftBehind bool `json:"left_behind,omitempty"`
	// Database says that the node's last renewal of its lease got through.
	Database bool `json:"database"`
	// Recovery is how start-up recovery stands.
	Recovery recovery.Status `json:"recovery"`

	stalled string // It is no slice, so that two Healths can be compared.
}

// Stalled lists what the node has been failing to record or release for over five seconds, each with its error.
func (h Health) Stalled() []string {
	if h.stalled == "" {
		return nil
	}
	return strings.Split(h.stalled, "\n")
}

// MarshalJSON writes the fields, and "stalled" if anything is.
func (h Health) MarshalJSON() ([]byte, error) {
	type fields Health
	return json.Marshal(struct {
		fields
		Stalled []string `json:"stalled,omitempty"`
	}{fields(h), h.Stalled()})
}

// Health answers at once, from what the node last saw.
func (n *Node) Health() Health {
	keeper := n.keeper.Load()
	if keeper == nil {
		return Health{Recovery: recovery.Pending}
	}
	h := Health{Draining: n.draining.Load(), Database: keeper.Connected(), Recovery: keeper.Status(), stalled: strings.Join(n.stalls.List(), "\n")}
	h.LeftBehind = n.leftBehind.Load()
	h.Database = h.Database && !n.idleOffline.Load()
	select {
	case <-n.stopped:
	default:
		h.Ready = h.Database && h.Recovery != recovery.Failed && h.stalled == ""
	}
	return h
}
