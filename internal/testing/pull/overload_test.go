package pull

import (
	"context"
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/testing/pullworker"
)

func TestEachInstanceGetsOneSuspect(t *testing.T) {
	const instances = 8
	for name, named := range map[string]bool{"named": true, "unnamed": false} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.add(20)
			for range 3 {
				for got := 0; got < 20; {
					got += len(n.post("/v1/claims", "", claimOf("60s", `"max": 20`)).attempts())
				}
				n.silence()
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			taken := make(chan [2]int, 100)
			for i := range instances {
				fields := []string{`"max": 5`, patient}
				if named {
					fields = append(fields, fmt.Sprintf(`"instance": "pod-%d"`, i))
				}
				go func() {
					for {
						a, err := n.send(ctx, "/v1/claims", "", claimOf("60s", fields...))
						if err != nil {
							return
						}
						taken <- [2]int{i, len(a.attempts())}
					}
				}()
			}
			n.until(`select bool_and(sluice.is_suspect(crashes)) from sluice.job`)
			n.until(`select count(*) >= $1 from sluice.pulled_attempts`, instances)
			// Every job that waits has been offered again since.
			n.until(`select min(ticket) > $1 from sluice.job where state = 'queued'`, query[int64](n.cluster, `select max(ticket) from sluice.job`))
			n.want(fmt.Sprint(instances), `select count(*) from sluice.pulled_attempts`)
			has := map[int]int{}
			for range instances {
				got := receive(t, taken)
				if has[got[0]] += got[1]; got[1] != 1 || named && has[got[0]] != 1 {
					t.Errorf("instance %d got %d suspects at once, and has %d", got[0], got[1], has[got[0]])
				}
			}
		})
	}
}

func TestPullWorkerThatHangsIsDownUntilAProbeIsAnswered(t *testing.T) {
	n := newNode(t)
	const brief = `"timeout": "400ms"`
	n.add(5)
	for range 5 {
		n.take(brief, patient)
	}
	n.until(`select down_since is not null from sluice.workers`)
	id := n.add(1)
	n.take(brief, patient)
	n.until(`select exists (select from sluice.events where type = 'errored')`)
	n.exec(`select sluice.probe('puller')`)
	n.work(pullworker.Claim{}, succeed)
	n.until(`select state = 'succeeded' from sluice.jobs where id = $1`, id)
	n.until(`select bool_and(down_since is null) from sluice.workers`)
}

func TestACapabilityThatHangsDoesNotStopItsWorkersOthers(t *testing.T) {
	n := newNode(t)
	take := func(wait string) []pullworker.Attempt {
		return n.post("/v1/claims", "", `{"worker": "puller", "capabilities": ["work", "sound"], "wait": "`+wait+`", `+patient+`,
			"overrides": {"work": {"timeout": "400ms"}}}`).is(200).attempts()
	}
	take("0s")
	n.add(40)
	for range 5 {
		take("60s")
	}
	n.until(`select bool_and(down_since is not null) from sluice.workers`)
	n.exec(`select sluice.enqueue('sound')`)
	// One probe may have been chosen before it came.
	for range 2 {
		if a := take("60s")[0]; a.Capability == "sound" {
			n.say(a, "success").is(200)
			n.until(`select bool_and(down_since is null) from sluice.workers`)
			return
		}
	}
	t.Fatal("the sound job waits behind those that hang")
}
