package sim

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spokewire/spokewire/pkg/transport"
)

const steps = 120

var bundleNames = []string{"a", "b"}

// chaos is one seed's run: random steps, and then a calm in which everything must converge.
type chaos struct {
	*world
	stock   bool
	edits   int
	backups []backup
}

type backup struct {
	disk   *hubDisk
	wanted []map[string]*content
}

func (c *chaos) chance(p float64) bool { return c.random.Float64() < p }

func pick[T any](c *chaos, from []T) T { return from[c.random.IntN(len(from))] }

func (c *chaos) run(s sabotage) {
	c.interval = 20 * time.Second
	c.broker.weather = weather{lose: c.random.Float64() * 0.3, repeat: c.random.Float64() * 0.3, delay: c.random.Float64() * 0.5}
	for range 1 + c.random.IntN(2) {
		if site := c.addSite(c.stock, s); c.chance(0.3) {
			site.source = ""
		}
	}
	for range steps {
		c.jitterBits.Store(math.Float64bits(c.random.Float64()))
		c.step(pick(c, c.sites))
		c.broker.deliver()
		time.Sleep(time.Millisecond)
	}
	c.calm()
}

func (c *chaos) step(s *site) {
	name, p := pick(c, bundleNames), s.agent.proc()
	switch roll := c.random.IntN(100); {
	case roll < 25:
		c.operate(s, name)
	case roll < 55:
		for n := c.random.IntN(4); n >= 0 && p.isRunning() && s.agent.work(); n-- {
			c.broker.deliver()
		}
	case roll < 70:
		time.Sleep(time.Duration(c.random.Float64() * c.random.Float64() * float64(15*time.Second)))
	case roll < 74:
		if r := s.spoke.records[name]; r != nil {
			if r.health = c.random.IntN(3); p.isRunning() {
				s.agent.observe(r.header)
			}
		}
	case roll < 88:
		c.repair(s)
	default:
		c.damage(s)
	}
}

func (c *chaos) operate(s *site, name string) {
	switch roll := c.random.IntN(10); {
	case !c.hub.isRunning():
	case roll < 6:
		c.edits++
		next := content{objects: map[string]int{}}
		for _, object := range []string{"x", "y", "z"} {
			if c.chance(0.6) || (object == "z" && len(next.objects) == 0) {
				if next.objects[object] = c.edits; c.chance(0.25) {
					next.orphans = append(next.orphans, object)
				}
			}
		}
		s.put(name, next)
	case roll < 8:
		s.delete(name)
	case roll < 9:
		s.resolve(name)
	default:
		b := backup{disk: c.disk.backup()}
		for _, site := range c.sites {
			b.wanted = append(b.wanted, maps.Clone(site.wanted))
		}
		c.backups = append(c.backups, b)
		c.note("backup %d", len(c.backups))
	}
}

func (c *chaos) repair(s *site) {
	c.disk.setFull(false)
	if !c.hub.isRunning() {
		c.note("hub starts")
		c.startHub()
	} else if !c.hub.client.isUp() {
		c.note("hub connects")
		c.hub.client.connect()
	}
	if a, ours := s.agent.(*agent); ours {
		a.disk.setFull(false)
	}
	if p := s.agent.proc(); !p.isRunning() || !p.client.isUp() {
		c.note("%s is up", s.name)
		s.up()
	}
}

func (c *chaos) damage(s *site) {
	p, skew := s.agent.proc(), time.Duration(c.random.NormFloat64()*float64(time.Hour))
	a, ours := s.agent.(*agent)
	switch roll := c.random.IntN(10); {
	case roll == 0:
		c.note("hub is killed")
		c.hub.kill(false)
	case roll == 1 && c.hub.isRunning():
		c.note("hub is cut off")
		c.hub.client.disconnect(false)
	case roll == 2:
		c.note("hub's disk is full")
		c.disk.setFull(true)
	case roll == 3 && len(c.backups) > 0 && ours:
		c.restore(c.random.IntN(len(c.backups)))
	case !p.isRunning():
	case roll == 4:
		c.note("%s is cut off", s.name)
		p.client.disconnect(c.chance(0.5))
	case roll == 5:
		c.note("%s stalls", s.name)
		p.client.stall()
	case roll == 6 && ours:
		c.note("%s's disk is full", s.name)
		a.disk.setFull(true)
	case roll == 7 && ours:
		c.note("%s loses its state; its clock is off by %s", s.name, skew)
		p.kill(c.chance(0.5))
		a.disk, a.skew = newAgentDisk(a.disk.sabotage), skew
		s.stateLost()
	default:
		c.note("%s is killed; its clock is off by %s", s.name, skew)
		if p.kill(c.chance(0.5)); ours {
			a.skew = skew
		} else {
			s.agent.(*stockAgent).skew = skew
		}
	}
}

func (c *chaos) restore(i int) {
	c.note("hub is restored from backup %d", i+1)
	c.restoreFrom(c.backups[i].disk.backup())
	for j, s := range c.sites {
		s.restored(c.backups[i].wanted[j])
	}
}

// calm repairs everything. What is in flight still arrives.
func (c *chaos) calm() {
	c.note("calm")
	c.broker.weather = weather{}
	for _, s := range c.sites {
		c.repair(s)
	}
	c.pass(longestDelay)
	if !c.converge(true) {
		return
	}
	for _, s := range c.sites {
		_, diverged := s.gap()
		for _, name := range diverged {
			if s.resolve(name); c.restores == 0 {
				c.violate("%s/%s has diverged without a restore", s.name, name)
			}
		}
	}
	if !c.converge(false) || c.stock {
		return
	}

	c.pass(c.interval)
	c.broker.watch = func(m transport.Message) {
		if kindOf(m) != "heartbeat" && (kindOf(m) != "spec.resync_request" || transport.AddressOf(m.Topic).Source != "") {
			c.violate("all is said, and yet: %s", describe(m))
		}
	}
	c.pass(2 * c.interval)
	for _, e := range c.disk.backup().content.events {
		if bytes.Contains(e.Data, []byte("duplicates")) {
			c.violate("one agent is taken for two")
		}
	}
}

func (c *chaos) converge(mayDiverge bool) bool {
	patience, pause := 15*time.Minute, 10*time.Second
	if c.stock { // Past its eviction.
		patience, pause = 90*time.Minute, time.Minute
	}
	for deadline := time.Now().Add(patience); ; c.pass(pause) {
		i := slices.IndexFunc(c.sites, func(s *site) bool {
			gap, diverged := s.gap()
			return gap != "" || (len(diverged) > 0 && !mayDiverge)
		})
		if i < 0 {
			return true
		} else if time.Now().After(deadline) {
			gap, diverged := c.sites[i].gap()
			c.violate("%s does not converge: %sDiverged: %v", c.sites[i].name, gap, diverged)
			return false
		}
	}
}
