package session

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/host/simhost"
	"github.com/gfs/gfs/fs/leaseclock"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs/internal/monitor"
	"github.com/gfs/gfs/fs/wire"
)

// fixture is a Conn and a scripted master. The monitor's lock guards it, and a test holds that.
type fixture struct {
	*Conn
	wire.UnimplementedMasterServer
	net            *simhost.Network
	client, server *simhost.Machine
	stream         wire.Master_TalkServer
	suspended      time.Duration // Only the lease clock has counted this time.

	answers  []error // The next commands fail with these.
	commands []*wire.Command
	acked    []uint64
	links    int
	expiries int
}

var op = &wire.Op{Op: &wire.Op_Punch{Punch: &wire.Punch{Ino: 2}}}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{net: simhost.NewNetwork(1)}
		f.client, f.server = f.net.Add("client"), f.net.Add("master")
		listener, err := host.From(f.server.Start()).Net.Listen(&net.TCPAddr{Port: 1})
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		wire.RegisterMasterServer(server, f)
		defer time.Sleep(time.Minute) // The simulated connections wind down.
		defer server.Stop()

		mon := monitor.New(time.Minute, slog.New(slog.DiscardHandler))
		defer mon.Enter().Unlock()
		defer mon.Close()
		f.Conn = New(mon, Config{
			Masters: []string{f.server.IP() + ":1"}, Network: transport.Network{Net: host.From(f.client.Start()).Net},
			Clock:  func() leaseclock.Time { now := leaseclock.Fake(); now.Boot += f.suspended; return now },
			OnLink: func() { f.links++ }, OnExpiry: func() { f.expiries++ },
			OnEvent: func(event *wire.Event) func(context.Context) *wire.Ack {
				return func(ctx context.Context) *wire.Ack {
					mon.Sleep(ctx, time.Second)
					return &wire.Ack{Event: event.Id}
				}
			},
		})
		go func() { _ = server.Serve(listener) }()
		if err := f.AwaitMaster(t.Context()); err != nil {
			t.Fatal(err)
		}
		f.pass(renewEvery / 2)
		test(t, f)
	})
}

func (f *fixture) pass(d time.Duration) { f.mon.Sleep(context.Background(), d) }

func (f *fixture) Talk(stream wire.Master_TalkServer) error {
	for {
		call, err := stream.Recv()
		if err != nil {
			return nil
		}
		reply := &wire.Reply{Id: call.Id, Cluster: "c", Lease: int64(wire.SessionLease), Outcome: &wire.Outcome{Results: []*wire.Result{{}}}}
		f.mon.Lock()
		if f.stream = stream; call.GetAck() != nil {
			f.acked = append(f.acked, call.GetAck().Event)
		} else if command := call.GetCommand(); command != nil {
			if f.commands = append(f.commands, command); len(f.answers) > 0 {
				reply.Failure, f.answers = wire.Fail(f.answers[0]), f.answers[1:]
			}
		}
		f.mon.Unlock()
		_ = stream.Send(reply)
	}
}

func (f *fixture) command(ctx context.Context) error {
	_, err := f.Run(ctx, f.Current(), proto.CloneOf(op), func([]*wire.Result) {})
	return err
}

func TestARetryKeepsItsSequenceNumber(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.answers = []error{wire.Kind_NOT_LEADER, wire.Kind_UNAVAILABLE}
		if err := cmp.Or(f.command(t.Context()), f.command(t.Context())); err != nil {
			t.Fatal(err)
		}
		var got [][2]uint64
		for _, c := range f.commands {
			got = append(got, [2]uint64{c.Sequence, c.Acknowledged})
		}
		if want := [][2]uint64{{1, 1}, {1, 1}, {1, 1}, {2, 2}}; !slices.Equal(got, want) || f.links != 2 {
			t.Errorf("it sent %v over %d links, want %v over 2", got, f.links, want)
		}
	})
}

func TestExpiryLeavesTheOutcomeUnknownOnlyAfterADoubtfulAttempt(t *testing.T) {
	for want, answers := range map[wire.Kind][]error{
		wire.Kind_EXPIRED:         {wire.Kind_UNAVAILABLE, wire.Kind_EXPIRED},
		wire.Kind_UNKNOWN_OUTCOME: {wire.Kind_NOT_LEADER, wire.Kind_EXPIRED},
	} {
		run(t, func(t *testing.T, f *fixture) {
			f.answers = answers
			old := f.Current()
			if err := f.command(t.Context()); wire.KindOf(err) != want {
				t.Errorf("after %v: got %v, want %v", answers, err, want)
			}
			if !old.Expired || f.expiries != 1 || f.Coherent() || len(f.commands) != 2 {
				t.Errorf("expired: %v, %d times; coherent: %v; %d attempts", old.Expired, f.expiries, f.Coherent(), len(f.commands))
			}
			if err := f.command(t.Context()); err != nil {
				t.Errorf("in the next session: %v", err)
			}
		})
	}
}

func TestAnAbandonedCommandIsReplacedByAHarmlessOne(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.answers = []error{wire.Kind_NOT_LEADER}
		heal := f.net.Cut(f.server, f.client)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.command(ctx); wire.KindOf(err) != wire.Kind_UNKNOWN_OUTCOME {
			t.Errorf("got %v", err)
		}
		heal()
		if f.pass(time.Minute); len(f.commands) != 2 || f.commands[1].Sequence != 1 || f.commands[1].Ops[0].GetSeal() == nil {
			t.Errorf("it sent %v", f.commands)
		}
	})
}

func TestCommitOutlastsAFullDisk(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.answers = slices.Repeat([]error{wire.Kind_NO_SPACE}, 200) // These take longer than the timeout.
		refusals := 0
		if results, _, err := f.Commit([]*wire.Op{op}, func(error) { refusals++ }); err != nil || len(results) != 1 || refusals != 200 {
			t.Errorf("got %v, %v after %d refusals", results, err, refusals)
		}
	})
}

func TestTheLeaseEndsWithTheLink(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		if !f.Coherent() {
			t.Error("there is no lease")
		}
		heal := f.net.Cut(f.server, f.client)
		if f.pass(renewEvery + patience); f.Coherent() || f.Linked() || f.Down() {
			t.Errorf("coherent: %v, linked: %v, down: %v", f.Coherent(), f.Linked(), f.Down())
		}
		if f.pass(downAfter); !f.Down() {
			t.Error("the masters do not count as down")
		}
		heal()
		if f.pass(downAfter); !f.Coherent() || f.expiries != 0 {
			t.Error("the session does not go on")
		}
	})
}

func TestTheLeaseEndsInASuspension(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		if f.suspended = time.Hour; f.Coherent() {
			t.Error("the cache is used an hour later")
		}
	})
}

func TestAnEventIsAcknowledgedOnlyWhenItsWorkIsDone(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		stream := f.stream
		f.mon.Unlocked(func() { _ = stream.Send(&wire.Reply{Event: &wire.Event{Id: 7}}) })
		if f.pass(time.Second / 2); f.acked != nil {
			t.Error("it is acknowledged too soon")
		}
		if f.pass(time.Second); !slices.Equal(f.acked, []uint64{7}) {
			t.Errorf("it acknowledged %v", f.acked)
		}
	})
}
