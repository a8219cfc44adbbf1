package masterd

import (
	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunktoken"
)

// grantReads adds tokens to a layout that the client may read. Files share chunks,
// and even blocks, so a client that may not read every file gets just its bytes.
func (t *talk) grantReads(layout *wire.Layout) {
	if t.tokens == nil {
		return
	}
	layout.Tokens = make([]byte, 0, len(layout.Extents)*chunktoken.Size)
	var token chunktoken.Token
	for i, e := range layout.Extents {
		if t.hidesInodes() {
			token = t.tokens.Read(e.Handle, e.ChunkOffset, e.ChunkOffset+e.Length)
		} else if i == 0 || e.Handle != layout.Extents[i-1].Handle {
			token = t.tokens.Read(e.Handle, 0, wire.ChunkSize)
		}
		layout.Tokens = append(layout.Tokens, token[:]...)
	}
}

// grantWrites returns an outcome with a token for each new chunk.
func (t *talk) grantWrites(outcome *wire.Outcome) *wire.Outcome {
	granted := outcome
	for i, result := range outcome.GetResults() {
		if t.tokens == nil || len(result.Chain) == 0 {
			continue
		}
		// A command that is sent again gets its old outcome, whose chunk may be sealed.
		if chunk, _ := t.store.Chunk(result.Value); !chunk.Open() {
			continue
		}
		if granted == outcome {
			granted = proto.CloneOf(outcome) // The state keeps the original.
		}
		token := t.tokens.Write(result.Value, result.Chain)
		granted.Results[i].Token = token[:]
	}
	return granted
}
