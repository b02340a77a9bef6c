package pull

import "testing"

func TestClaimMeansTheSameWithItsDefaultsWritten(t *testing.T) {
	n := newNode(t)
	n.none()
	n.none(`"max": 1, "heartbeat": "30s", "timeout": "60s", "priority": 0, "weight": 1, "limit": {}, "outage": {"wait": "6h"}`,
		`"retry": {"max_attempts": 20, "delay": "1s", "backoff": "exponential_jitter", "max_delay": "1h"}`)
	n.none(`"retry": {"max_attempts": 20}`)
	n.none(`"retry": {}, "outage": {}`)
	n.want("1", `select count(*) from sluice.terms`)
}

func TestUnavailableSpendsNoRetryOfAClaimThatBoundsThem(t *testing.T) {
	const settings = `"retry": {"max_attempts": 1, "delay": "0s"}`
	n := newNode(t)
	id := n.add(1)
	n.say(n.take(settings), "unavailable").is(200)
	n.want("queued", `select state from sluice.jobs where id = $1`, id)
	n.say(n.take(settings), "success").is(200)
	n.ends(id, "started:puller errored started:puller succeeded")
}
