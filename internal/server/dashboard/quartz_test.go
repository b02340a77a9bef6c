package dashboard

import (
	"testing"

	"github.com/sluice/sluice/jobs"
)

func TestARunOfQuartzLeadsToItsTriggersOtherRuns(t *testing.T) {
	s := newSite(t)
	s.enqueue(jobs.Request{Capability: "quartz:shop"})
	s.enqueue(jobs.Request{Capability: "report"})
	s.exec(`update sluice.job set schedule = 'billing.daily'`)
	s.shows("/jobs/1", "Trigger billing.daily")
	s.shows("/jobs/2", "Schedule billing.daily")
}
