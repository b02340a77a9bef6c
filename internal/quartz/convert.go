package quartz

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/schedule"
)

const (
	maxName         = 200
	repeatForEver   = -1
	defaultPriority = 5
)

// Quartz's misfire instructions. From 2 on, their meaning depends on the trigger's type.
const (
	misfireIgnore       = -1
	misfireSmart        = 0
	cronDoNothing       = 2
	simpleNextRemaining = 4
	simpleNextExisting  = 5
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

// convert returns the schedule that fires as t does, or why there is none.
func convert(t Trigger, m Mapping, tenant string) (schedule.Schedule, error) {
	s := schedule.Schedule{
		Name: t.Key, Tenant: tenant, Capability: cmp.Or(m.Capabilities[t.Class], t.Class),
		Priority: priority(t.Priority), Misfire: misfire(t), Overlap: schedule.OverlapAllow,
	}
	if err := setTiming(&s, t); err != nil {
		return s, err
	}
	if max(utf8.RuneCountInString(s.Name), utf8.RuneCountInString(s.Capability)) > maxName {
		return s, fmt.Errorf("its name or capability is longer than %d characters: rename it, or map its class", maxName)
	}
	if t.Calendar != "" {
		var known bool
		if s.ExceptOn, known = m.Calendars[t.Calendar]; !known {
			return s, fmt.Errorf("its calendar %q is Java-serialised: list its dates under calendars in the --map file", t.Calendar)
		}
	}
	if t.NonConcurrent {
		// Quartz keeps apart the runs of a job, whichever of its triggers fire them.
		s.Overlap, s.OrderKey = schedule.OverlapQueue, "quartz:"+t.JobKey
		if utf8.RuneCountInString(s.OrderKey) > maxName {
			s.OrderKey = fmt.Sprintf("quartz:%x", sha256.Sum256([]byte(t.JobKey)))
		}
	}
	input := map[string]string{}
	if err := readData(t.JobData, input); err != nil {
		return s, fmt.Errorf("its job's data %w", err)
	}
	if err := readData(t.Data, input); err != nil {
		return s, fmt.Errorf("its data %w", err)
	}
	s.Input = input
	return s, s.Validate()
}

func setTiming(s *schedule.Schedule, t Trigger) error {
	switch {
	case t.Type == "CRON":
		s.Cron, s.Zone, s.StartAt, s.EndAt = t.Cron, zone(t.Zone), moment(t.Start), moment(t.End)
	case t.Type != "SIMPLE":
		return fmt.Errorf("its type is %s, and only CRON and SIMPLE are imported: write it as a cron or interval schedule", t.Type)
	case t.Repeat == 0:
		s.At = moment(t.Next)
	case t.Interval <= 0 || t.Interval > math.MaxInt64/int64(time.Millisecond):
		return errors.New("it repeats, but has no usable interval: write this schedule by hand")
	default:
		// A simple trigger never fires at its end time.
		s.Every, s.StartAt, s.EndAt = time.Duration(t.Interval)*time.Millisecond, moment(t.Start), moment(t.End-1)
		if t.Repeat != repeatForEver {
			s.MaxFires = t.Repeat + 1
		}
	}
	return nil
}

func misfire(t Trigger) schedule.Misfire {
	skips := t.Misfire == cronDoNothing
	if t.Type == "SIMPLE" {
		skips = t.Misfire == simpleNextRemaining || t.Misfire == simpleNextExisting ||
			t.Misfire == misfireSmart && t.Repeat == repeatForEver
	}
	switch {
	case t.Misfire == misfireIgnore:
		return schedule.MisfireCatchUp
	case skips:
		return schedule.MisfireSkip
	}
	return schedule.MisfireOnce
}

// priority maps Quartz's scale, where higher goes first, so that default becomes default.
func priority(quartz int) int {
	switch {
	case quartz > defaultPriority:
		return 1
	case quartz == defaultPriority:
		return 2
	case quartz >= 3:
		return 3
	}
	return 4
}

func zone(javaID string) string {
	if offset, ok := strings.CutPrefix(javaID, "GMT"); ok && strings.Contains(offset, ":") {
		return offset
	}
	return cmp.Or(shortZones[javaID], javaID)
}

func moment(milliseconds int64) time.Time {
	if milliseconds <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds).UTC()
}
