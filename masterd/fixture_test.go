package masterd

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// fixture is one real master on a simulated machine and a fake clock. Its clients
// speak the protocol by hand, so a test decides when they renew and acknowledge.
type fixture struct {
	*testing.T
	config   Config
	machine  *simhost.Machine
	clients  host.Net
	stop     func()
	sessions uint64 // How many have been started.
}

// withMaster runs a test once the master leads. The changes are made to the default Config.
func withMaster(t *testing.T, test func(*fixture), changes ...func(*Config)) {
	synctest.Test(t, func(t *testing.T) {
		network, dir := simhost.NewNetwork(1), t.TempDir()
		f := &fixture{T: t, config: Defaults(), machine: network.Add("master"), clients: host.From(network.Add("clients").Start()).Net}
		f.config.Dir, f.config.Keys = filepath.Join(dir, "master"), filepath.Join(dir, "keys")
		f.config.Listen, f.config.Logger = f.machine.IP()+":7300", slog.New(slog.DiscardHandler)
		for _, change := range changes {
			change(&f.config)
		}
		f.must(os.Mkdir(f.config.Dir, 0o700)) // Raft's libraries open real files there.
		f.must(keys.Init(f.config.Keys))
		t.Cleanup(func() {
			f.stop()
			time.Sleep(5 * time.Minute) // The libraries' last timers must fire before the bubble ends.
		})
		f.start()
		test(f)
	})
}

func (f *fixture) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

// start runs the master, and gives it the time to elect itself.
func (f *fixture) start() {
	ctx, ended := f.machine.Start(), make(chan struct{})
	f.stop = func() { f.machine.Kill(); <-ended }
	go func() {
		defer close(ended)
		if err := Run(ctx, f.config); ctx.Err() == nil {
			f.Errorf("the master has ended: %v", err)
		}
	}()
	time.Sleep(3 * time.Second)
}

// testClient is one stream to the master.
type testClient struct {
	*fixture
	principal   keys.Principal
	session     uint64
	sequence    uint64 // Of its last command.
	takesInline bool
	stream      wire.Master_TalkClient
	events      chan *wire.Event
	silence     func() // Ends what keepAlive began.

	mu      host.Mutex // Guards the fields below, and sends on stream.
	lastID  uint64
	waiting map[uint64]chan *wire.Reply
}

// connect starts a session for an unconfined client, which keeps it alive.
func (f *fixture) connect() *testClient { return f.connectAs(keys.Principal{}) }

func (f *fixture) connectAs(principal keys.Principal) *testClient {
	f.Helper()
	f.sessions++
	c, err := f.attach(principal, &wire.Attach{Session: f.sessions, Start: true})
	f.must(err)
	c.keepAlive()
	return c
}

// reattach opens another stream to the client's session.
func (c *testClient) reattach() (*testClient, error) {
	next, err := c.attach(c.principal, &wire.Attach{Session: c.session})
	next.sequence = c.sequence
	return next, err
}

func (f *fixture) attach(principal keys.Principal, call *wire.Attach) (*testClient, error) {
	conn, err := f.networkOf(principal).DialGRPC(f.config.Listen, keys.Master)
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	c := &testClient{fixture: f, principal: principal, session: call.Session, events: make(chan *wire.Event, 1000), waiting: map[uint64]chan *wire.Reply{}}
	c.stream, err = wire.NewMasterClient(conn).Talk(f.Context())
	f.must(err)
	go c.receive()
	call.Protocol = wire.Protocol
	return c, c.call(call).Failure.Err()
}

// networkOf issues a client's certificate.
func (f *fixture) networkOf(principal keys.Principal) transport.Network {
	authority, err := keys.OpenAuthority(f.config.Keys)
	f.must(err)
	dir := f.TempDir()
	principal.Role, principal.Name, principal.Expires = keys.Client, "client"+principal.Name, time.Now().AddDate(1, 0, 0)
	_, err = authority.Issue(dir, principal)
	f.must(err)
	own, err := keys.Load(dir, keys.Client)
	f.must(err)
	return transport.Network{Keys: own, Net: f.clients}
}

func (c *testClient) receive() {
	for {
		reply, err := c.stream.Recv()
		if err != nil {
			return
		} else if reply.Event != nil {
			c.events <- reply.Event
			continue
		}
		c.mu.Lock()
		c.waiting[reply.Id] <- reply
		c.mu.Unlock()
	}
}

// wrap puts a message in the field of outer that has its type.
func wrap[T proto.Message](outer T, inner proto.Message) T {
	m := outer.ProtoReflect()
	for _, field := range fieldsOf(m.Descriptor()) {
		if field.Message() == inner.ProtoReflect().Descriptor() {
			m.Set(field, protoreflect.ValueOfMessage(inner.ProtoReflect()))
		}
	}
	return outer
}

// send makes a call, or a command of an operation, as root. The channel gets the reply.
func (c *testClient) send(m proto.Message) <-chan *wire.Reply {
	call := wrap(&wire.Call{Cred: &wire.Cred{}, TakesInline: c.takesInline}, m)
	if call.Call == nil {
		c.sequence++
		wrap(call, &wire.Command{Sequence: c.sequence, Ops: []*wire.Op{wrap(&wire.Op{Cred: call.Cred}, m)}})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	call.Id, c.waiting[c.lastID] = c.lastID, make(chan *wire.Reply, 1)
	_ = c.stream.Send(call) // A broken stream shows in call.
	return c.waiting[call.Id]
}

// call waits for the reply. The failure of an operation becomes that of the reply.
func (c *testClient) call(m proto.Message) *wire.Reply {
	select {
	case reply := <-c.send(m):
		if results := reply.Outcome.GetResults(); len(results) > 0 {
			reply.Failure = results[0].Failure
		}
		return reply
	case <-time.After(time.Hour):
		c.Fatalf("%T gets no reply", m)
		return nil
	}
}

func (c *testClient) do(m proto.Message) *wire.Reply {
	c.Helper()
	reply := c.call(m)
	if err := reply.Failure.Err(); err != nil {
		c.Fatalf("%T %v: %v", m, m, err)
	}
	return reply
}

func (c *testClient) wantFailure(m proto.Message, want wire.Kind) {
	if c.Helper(); c.call(m).Failure.GetKind() != want {
		c.Errorf("%T %v does not give %s", m, m, want.String())
	}
}

func (c *testClient) make(parent uint64, name string, mode uint32) uint64 {
	c.Helper()
	return c.do(&wire.Create{Parent: parent, Name: []byte(name), Mode: mode}).Outcome.Results[0].Attr.Ino
}

const (
	directory = syscall.S_IFDIR | 0o755
	regular   = syscall.S_IFREG | 0o644
)

// keepAlive renews the lease each second, until silence is called.
func (c *testClient) keepAlive() {
	ctx, cancel := context.WithCancel(c.Context())
	var renewing sync.WaitGroup
	c.silence = func() { cancel(); renewing.Wait() }
	renewing.Go(func() {
		for c.send(&wire.Renew{}); host.Sleep(ctx, time.Second); {
			c.send(&wire.Renew{})
		}
	})
}

// nextEvent waits for an event, which it does not acknowledge.
func (c *testClient) nextEvent() *wire.Event {
	c.Helper()
	select {
	case event := <-c.events:
		return event
	case <-time.After(time.Hour):
		c.Fatal("no event comes")
		return nil
	}
}

func (c *testClient) acknowledge(event *wire.Event, kept ...uint64) {
	c.send(&wire.Ack{Event: event.Id, Kept: kept})
}

// answerEvents acknowledges every event from now on, saying that the inodes are open.
func (c *testClient) answerEvents(open ...uint64) (stop func()) {
	ctx, cancel := context.WithCancel(c.Context())
	go func() {
		for {
			select {
			case event := <-c.events:
				c.acknowledge(event, open...)
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() { cancel(); synctest.Wait() }
}

// moment is time enough for any exchange with the master, and is far less than a lease.
const moment = 500 * time.Millisecond

// answeredWithin reports whether a reply comes in time, and is no failure.
func answeredWithin(limit time.Duration, reply <-chan *wire.Reply) bool {
	select {
	case r := <-reply:
		return r.Failure == nil
	case <-time.After(limit):
		return false
	}
}

// wantWait fails unless a reply comes after about the given time, and no sooner.
func (f *fixture) wantWait(wait time.Duration, reply <-chan *wire.Reply) {
	f.Helper()
	const slack = 1500 * time.Millisecond // A renewal may be a second old.
	if answeredWithin(wait-slack, reply) {
		f.Fatalf("the reply comes before %v", wait)
	} else if !answeredWithin(2*slack, reply) {
		f.Fatalf("there is no good reply after %v", wait)
	}
}
