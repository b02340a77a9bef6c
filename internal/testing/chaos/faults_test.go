//go:build unix

package chaos

import (
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// cluster is three nodes, each behind its own proxy, their database, and two instances of a pull worker.
type cluster struct {
	t        *testing.T
	server   *pgtest.Server
	pool     *pgxpool.Pool
	random   *rand.Rand
	journals string
	nodes    [3]node
	pullers  [2]*Process
	sockets  string
	starts   int
}

type node struct {
	*Process
	proxy *Proxy
	name  string
}

func (c *cluster) start(n *node, role string) {
	c.starts++
	n.Process = Start(c.t, Spec{
		URL: n.proxy.URL() + "&connect_timeout=2", Name: n.name, Role: role, Sockets: c.sockets,
		Lease: pick(c.random, 1500*time.Millisecond, 2*time.Second), Grace: pick(c.random, time.Millisecond, 200*time.Millisecond),
		Journal: filepath.Join(c.journals, strconv.Itoa(c.starts)),
	})
}

func (c *cluster) restart(n *node) {
	c.start(n, pick(c.random, roles...))
}

// fault breaks something and mends it. It does not wait for the cluster to get over it.
type fault struct {
	name   string
	strike func(*cluster, *node)
}

var faults = []fault{
	{"kill -9 with a restart at once", func(c *cluster, n *node) {
		n.Kill()
		c.restart(n)
	}},
	{"kill -9 with none until the lease ended", func(c *cluster, n *node) {
		c.untilBuried(n, n.Kill)
		c.restart(n)
	}},
	{"SIGSTOP past the lease", func(c *cluster, n *node) {
		c.untilBuried(n, n.Freeze)
		n.Thaw()
	}},
	{"database crash", func(c *cluster, _ *node) {
		c.server.Crash()
		pause(c.t.Context(), pick(c.random, 0, 2*time.Second))
		c.server.Restart()
		c.pool.Reset()
	}},
	{"cut connections", func(c *cluster, _ *node) {
		for range 10 {
			c.nodes[c.random.IntN(len(c.nodes))].proxy.Cut()
			pause(c.t.Context(), 50*time.Millisecond)
		}
	}},
	{"silence past the lease", func(c *cluster, n *node) {
		c.untilBuried(n, func() { n.proxy.Silence(Everything) })
		n.proxy.Restore()
	}},
	{"lost replies", func(c *cluster, n *node) {
		n.proxy.Silence(Replies)
		pause(c.t.Context(), 200*time.Millisecond)
		n.proxy.Cut()
		n.proxy.Restore()
	}},
	{"kill -9 of one pull worker, and SIGTERM to the other", func(c *cluster, _ *node) {
		first := c.random.IntN(2)
		c.pullers[first].Kill()
		c.startPuller(first)
		c.pullers[1-first].Stop()
		c.startPuller(1 - first)
	}},
	{"rolling restart with other configurations", func(c *cluster, _ *node) {
		for i := range c.nodes {
			c.nodes[i].Stop()
			c.retireTemp()
			c.restart(&c.nodes[i])
		}
	}},
}

// untilBuried does something to a node, and waits until the others have declared it dead. A worker that only it had is retired.
func (c *cluster) untilBuried(n *node, do func()) {
	do()
	pgtest.Eventually(c.t, n.name+" to be declared dead", func() bool {
		return pgtest.Value[bool](c.t, c.pool, `select not exists (select from sluice.nodes where name = $1)`, n.name)
	})
	c.retireTemp()
}
