package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

// answerPatience is how long the leader may take over a question.
const answerPatience = 5 * time.Second

// clientReport describes a client. Its rates are by the second.
type clientReport struct {
	ID           uint64  `json:"id,string"` // Too large for a JSON number.
	Host         string  `json:"host"`
	Address      string  `json:"address"`
	Keys         string  `json:"keys"`
	State        string  `json:"state"`
	Reads        float64 `json:"reads_per_second"`
	Changes      float64 `json:"changes_per_second"`
	WrittenBytes float64 `json:"written_bytes_per_second"`
	Locks        uint64  `json:"locks"`
}

func reportClients(activity *wire.ActivityReply) []clientReport {
	clients := []clientReport{}
	for _, c := range activity.GetClients() {
		clients = append(clients, clientReport{c.Session, c.Host, c.Address, c.Holder, c.State, c.Reads, c.Commands, c.WrittenBytes, c.Locks})
	}
	return clients
}

func printClients(w io.Writer, clients []clientReport) {
	fmt.Fprintln(w, "CLIENT\tHOST\tADDRESS\tKEYS\tSTATE\tREADS/S\tCHANGES/S\tWRITTEN\tLOCKS")
	for _, c := range clients {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%.0f\t%.0f\t%s\t%d\n", c.ID, cli.Name(c.Host), cli.Name(cmp.Or(c.Address, "-")), cli.Name(cmp.Or(c.Keys, "-")),
			cli.Name(c.State), math.Ceil(c.Reads), math.Ceil(c.Changes), speed(c.WrittenBytes), c.Locks)
	}
}

func speed(bytes float64) string { return sizeText(bytes) + "/s" }

// observe calls the leader's service for operators. One that takes longer than
// patience may be frozen, so the leader is looked for again.
func (a *adminClient) observe(ctx context.Context, patience time.Duration, call func(context.Context, wire.ObserveClient) error) error {
	return a.reach(ctx, func(conn *grpc.ClientConn) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := call(ctx, wire.NewObserveClient(conn)); status.Code(err) != codes.DeadlineExceeded {
			return err
		}
		return wire.Kind_NOT_LEADER
	})
}

func (a *adminClient) activity(ctx context.Context, request *wire.ActivityRequest) (reply *wire.ActivityReply, err error) {
	err = a.observe(ctx, answerPatience, func(ctx context.Context, leader wire.ObserveClient) (err error) {
		if reply, err = leader.Activity(ctx, request); err == nil && !reply.Leading {
			return wire.Kind_NOT_LEADER
		}
		return err
	})
	return reply, err
}
