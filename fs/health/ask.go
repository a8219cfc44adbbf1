package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

// patience is how long a master may take to answer before it counts as down.
const patience = 1500 * time.Millisecond

// Status is Judge of Ask.
func Status(ctx context.Context, network transport.Network, masters []string) (ClusterStatus, error) {
	views, err := Ask(ctx, network, masters)
	if err != nil {
		return ClusterStatus{}, err
	}
	return Judge(views), nil
}

// AskOne returns one master's view.
func AskOne(ctx context.Context, network transport.Network, address string) (*wire.MasterStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := network.DialGRPC(address, keys.Master)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return wire.NewMasterClient(conn).Status(ctx, &wire.StatusRequest{})
}

// Ask returns the views of the given masters, and of all that they know of, by
// address: nil for one that gave none. It fails if keys are why none answers.
func Ask(ctx context.Context, network transport.Network, given []string) (map[string]*wire.MasterStatus, error) {
	type answer struct {
		address string
		view    *wire.MasterStatus
		err     error
	}
	views, answers, waiting := map[string]*wire.MasterStatus{}, make(chan answer), 0
	ask := func(addresses []string) {
		for _, address := range addresses {
			if _, asked := views[address]; asked {
				continue
			}
			views[address] = nil
			waiting++
			go func() {
				view, err := AskOne(ctx, network, address)
				answers <- answer{address, view, err}
			}()
		}
	}
	ask(given)
	var members, leaders []string
	var refusal error
	for ; waiting > 0; waiting-- {
		a := <-answers
		views[a.address], refusal = a.view, cmp.Or(refusal, transport.Refusal(a.err))
		members = append(members, a.view.GetPeers()...)
		if a.view.GetLeading() {
			leaders = a.view.Peers // The others may be behind on who belongs.
		}
		ask(a.view.GetPeers())
	}
	if leaders != nil {
		members = leaders
	} else if members == nil {
		return views, cmp.Or(ctx.Err(), refusal)
	}
	// Any other address is a second name for a member, or a mistake.
	maps.DeleteFunc(views, func(address string, _ *wire.MasterStatus) bool { return !slices.Contains(members, address) })
	return views, ctx.Err()
}
