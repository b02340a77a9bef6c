package cron

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones load on hosts that have no zone files
)

var zones sync.Map // name -> *time.Location; time.LoadLocation reads a file on each call

// LoadZone returns the zone with an IANA name such as Europe/Berlin, or with a
// fixed offset such as +05:30. The empty name is UTC. Names for the host's own
// zone are refused, because hosts differ.
func LoadZone(name string) (*time.Location, error) {
	cached, _ := zones.Load(name)
	if zone, ok := cached.(*time.Location); ok {
		return zone, nil
	}
	if t, err := time.Parse("-07:00", name); err == nil {
		return time.FixedZone(name, int(offsetAt(t).Seconds())), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" || strings.Contains(name, ".") || strings.Contains(name, "//") {
		return nil, fmt.Errorf("unknown time zone %q: use an IANA name such as Europe/Berlin, in that letter case, or an offset such as +05:30", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
