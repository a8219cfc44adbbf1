package raftlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// An entry is the data of one Raft entry: a batch of commands.
//
//	| CRC32C of the rest: 4 | level: 1 | proposer's term: 8 | (length: 4, command)... |
//
// Numbers are little-endian. The checksum is there because bolt has none. A master
// stops at an entry whose level it does not know.
const (
	entryLevel  = 4 // Its offset.
	entryHeader = 13
	lengthSize  = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errEntry   = errors.New("bad checksum or format")
)

func encodeEntry(level uint32, term uint64, commands [][]byte) []byte {
	size := entryHeader
	for _, command := range commands {
		size += lengthSize + len(command)
	}
	return fillEntry(make([]byte, size), level, term, commands)
}

// fillEntry returns the start of room, which is long enough.
func fillEntry(room []byte, level uint32, term uint64, commands [][]byte) []byte {
	data := append(room[:entryLevel], byte(level))
	data = binary.LittleEndian.AppendUint64(data, term)
	for _, command := range commands {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(command))), command...)
	}
	binary.LittleEndian.PutUint32(data, crc32.Checksum(data[4:], castagnoli))
	return data
}

func decodeEntry(data []byte) (term uint64, commands [][]byte, err error) {
	if len(data) < entryHeader || data[entryLevel] < firstLevel ||
		binary.LittleEndian.Uint32(data) != crc32.Checksum(data[4:], castagnoli) {
		return 0, nil, errEntry
	}
	for rest := data[entryHeader:]; len(rest) > 0; {
		if len(rest) < lengthSize {
			return 0, nil, errEntry
		}
		end := lengthSize + uint64(binary.LittleEndian.Uint32(rest))
		if end > uint64(len(rest)) {
			return 0, nil, errEntry
		}
		commands, rest = append(commands, rest[lengthSize:end:end]), rest[end:]
	}
	return binary.LittleEndian.Uint64(data[5:]), commands, nil
}
