package quartz

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

// shortZones are the three-letter IDs that Java knows and the IANA database does not.
var shortZones = map[string]string{
	"ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires", "ART": "Africa/Cairo",
	"AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka", "CAT": "Africa/Harare",
	"CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa",
	"ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo",
	"MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland", "PLT": "Asia/Karachi",
	"PNT": "America/Phoenix", "PRT": "America/Puerto_Rico", "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal",
	"VST": "Asia/Ho_Chi_Minh",
}

// zone returns the name under which a schedule knows one of Java's zones.
func zone(javaID string) string {
	if offset, ok := strings.CutPrefix(javaID, "GMT"); ok && strings.Contains(offset, ":") {
		return offset
	}
	return cmp.Or(shortZones[javaID], javaID)
}

// CheckZone says what is wrong with the name of a JVM's zone.
func CheckZone(javaID string) error {
	_, err := cron.LoadZone(zone(javaID))
	return err
}

// findZone works out the default zone of Quartz's JVM, which its store does not record. Of this host's zone, UTC and those
// that the triggers name, it returns the first that best explains the times which Quartz has stored. The error says why that is only a guess.
func findZone(store Store, o Options) (string, error) {
	var named []string
	for _, t := range store.Triggers {
		if name := zone(t.zoneID()); name != "" && !slices.Contains(named, name) {
			named = append(named, name)
		}
	}
	best, most := []string{}, -1
	for _, o.Zone = range slices.Concat(named, []string{hostZone(), "UTC"}) {
		if CheckZone(o.Zone) != nil || slices.ContainsFunc(best, func(other string) bool { return sameClocks(other, o.Zone) }) {
			continue
		}
		if score := store.score(o); score > most {
			best, most = []string{o.Zone}, score
		} else if score == most {
			best = append(best, o.Zone)
		}
	}
	const unrecorded = "it goes by the zone of Quartz's JVM, which the store does not record, and"
	first := best[0]
	switch {
	case most == 0:
		return first, fmt.Errorf("%s no zone that was tried fits its times: %s", unrecorded, passZone)
	case len(best) > 1:
		return first, fmt.Errorf("%s both %s and %s fit its times: %s", unrecorded, first, best[1], passZone)
	case !slices.Contains(named, first):
		return first, fmt.Errorf("%s %s fits its times, but so does any zone that has the same offset today: %s", unrecorded, first, passZone)
	}
	return first, nil
}

// score is how well the zone of o explains the store's times.
func (store Store) score(o Options) (sum int) {
	for _, t := range store.Triggers {
		if t.live() && store.goesByJVM(t, o.Mapping) {
			sum += int(store.fit(t, o))
		}
	}
	return sum
}

// sameClocks reports whether two known zones agree throughout the coming year.
func sameClocks(one, other string) bool {
	a, _ := cron.LoadZone(one)
	b, _ := cron.LoadZone(other)
	now := time.Now()
	for day := range 366 {
		at := now.AddDate(0, 0, day)
		_, x := at.In(a).Zone()
		if _, y := at.In(b).Zone(); x != y {
			return false
		}
	}
	return true
}

func hostZone() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		link, _ := os.Readlink("/etc/localtime") // without one, the host is on UTC
		_, name, _ = strings.Cut(link, "zoneinfo/")
	}
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(name, ":"), "Etc/UTC"), "UTC")
}

// goesByJVM reports whether a trigger's times depend on the default zone of Quartz's JVM.
func (store Store) goesByJVM(t Trigger, m Mapping) bool {
	if t.Type != kindSimple && t.zoneID() == "" {
		return true
	}
	_, listed := m.Calendars[t.Calendar]
	return !listed && slices.ContainsFunc(store.calendars[key{t.Scheduler, t.Calendar}].parts, func(c storedCalendar) bool { return c.Zone == "" })
}

// fit is how well a trigger's stored times agree with those of its schedule.
type fit int

const (
	fitsNot   fit = 0
	fitsAtAll fit = 2 // its next time is one of the slots
	fitsFully fit = 3 // and it is the first after its previous time, or its start
)

func (store Store) fit(t Trigger, o Options) fit {
	s, err := store.timing(t, o)
	if err != nil {
		return fitsNot
	}
	s.Name, s.Capability, s.EndAt = "trial", "trial", moment(0)
	firstAfter := func(milliseconds int64) bool {
		slots, err := s.Slots(moment(milliseconds), 1)
		return err == nil && len(slots) == 1 && slots[0].Equal(moment(t.Next))
	}
	switch {
	case firstAfter(max(t.Previous, t.Start-1000)):
		return fitsFully
	case firstAfter(t.Next - 1):
		return fitsAtAll
	}
	return fitsNot
}
