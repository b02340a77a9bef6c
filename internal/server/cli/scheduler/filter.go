package scheduler

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

// tagsFlag collects tags that are written name:value.
type tagsFlag struct{ tags *jobs.Tags }

func (tagsFlag) Type() string     { return "tag" }
func (f tagsFlag) String() string { return strings.Join(f.tags.Pairs(), ", ") }

func (f tagsFlag) Set(text string) (err error) {
	*f.tags, err = jobs.ParseTags(append(f.tags.Pairs(), text)...)
	return err
}

// spanFlags adds --since and --until. They are read together, since one date in both is that whole day.
func spanFlags(flags *pflag.FlagSet, since, until *time.Time, what string) {
	var from, to string
	read := func() (err error) {
		*since, *until, err = inspect.ParseSpan(from, to, time.Now())
		return err
	}
	flags.Var(timeBound{&from, read}, "since", "only "+what+" at this `TIME` or later, like 2027-01-31T09:00:00Z, or 90m or 7d ago")
	flags.Var(timeBound{&to, read}, "until", "only "+what+" before this `TIME`")
}

type timeBound struct {
	text *string
	read func() error
}

func (timeBound) Type() string     { return "time" }
func (b timeBound) String() string { return *b.text }

func (b timeBound) Set(text string) error {
	*b.text = strings.TrimSpace(text)
	return b.read()
}
