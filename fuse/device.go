package fuse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/wire/chunkio"
)

// go-fuse has no exported names for opcodes.
const (
	opForget      = 2
	opRead        = 15
	opRelease     = 18
	opGetXattr    = 22
	opListXattr   = 23
	opInit        = 26
	opReadDir     = 28
	opLockWait    = 33
	opInterrupt   = 36
	opIoctl       = 39
	opBatchForget = 42
	opReadDirPlus = 44
)

const (
	inHeaderSize  = 40
	outHeaderSize = 16
	smallMessage  = 4096 // This holds the fixed part of any request or reply, and a symbolic link's target.
)

var order = binary.NativeEndian

// device is a mount's end of /dev/fuse. It reads the kernel's requests, has go-fuse decode each and call the
// driver, and writes the replies. go-fuse's own server would do that too, but cannot be paused (pause.go).
//
// A goroutine answers the request that it has read, and first starts another reader if it was the last.
type device struct {
	file     *os.File
	conn     syscall.RawConn // Calls through it run side by side, and fail once the file is closed.
	input    int             // This second descriptor is for reading, and a pause makes it /dev/null.
	terms    terms
	protocol *gofuse.ProtocolServer
	buffers  sync.Pool     // Each can hold any request.
	ended    chan struct{} // It is closed when the kernel has ended the connection.
	end      func()
	serving  sync.WaitGroup

	mu      sync.Mutex // Guards the fields below.
	readers int
	busy    int // So many requests have been read, and not answered.
	pausing
}

// terms is what was agreed with the kernel when it mounted. No later program can change it.
type terms struct {
	Minor, MaxWrite uint32
	KernelMinor     uint32 // The newest version of the protocol that the kernel knows.
	Capabilities    uint64
}

// newDevice takes over file, which it closes if it fails.
func newDevice(file *os.File) (v *device, err error) {
	v = &device{file: file, ended: make(chan struct{})}
	v.end = sync.OnceFunc(func() { close(v.ended) })
	v.buffers.New = func() any { return new(make([]byte, v.terms.MaxWrite+smallMessage)) }
	v.beginRound()
	if v.conn, err = file.SyscallConn(); err == nil {
		v.input, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		_ = file.Close()
	}
	return v, err
}

func (v *device) close() { _, _ = unix.Close(v.input), v.file.Close() }

// greet answers the first request of a new mount.
func (v *device) greet(fs gofuse.RawFileSystem) error {
	options := protocolOptions()
	hello := make([]byte, options.MaxWrite+smallMessage)
	n, err := v.file.Read(hello)
	if err != nil {
		return err
	}
	reply, err := v.agree(fs, options, hello[:n])
	if err == nil {
		err = v.write(reply)
	}
	return err
}

// recall brings go-fuse to terms that an earlier program has agreed.
func (v *device) recall(fs gofuse.RawFileSystem, agreed terms) error {
	hello := gofuse.InitIn{Major: 7, Minor: agreed.Minor, Flags: uint32(agreed.Capabilities), Flags2: uint32(agreed.Capabilities >> 32)}
	hello.Opcode = opInit
	options := protocolOptions()
	options.ExtraCapabilities = agreed.Capabilities
	_, err := v.agree(fs, options, encode(hello))
	v.terms = agreed
	return err
}

// agree returns go-fuse's reply to the kernel's first request.
func (v *device) agree(fs gofuse.RawFileSystem, options *gofuse.MountOptions, hello []byte) ([]byte, error) {
	v.protocol = gofuse.NewProtocolServer(fs, options)
	reply := make([]byte, smallMessage)
	n, _ := v.protocol.HandleRequest([][]byte{hello}, [][]byte{reply})
	if n <= outHeaderSize {
		return nil, errors.New("the kernel's version of FUSE is not supported")
	}
	field := func(offset int) uint32 { return order.Uint32(reply[outHeaderSize+offset:]) } // It is one of gofuse.InitOut.
	v.terms = terms{Minor: field(4), KernelMinor: order.Uint32(hello[inHeaderSize+4:]), MaxWrite: field(20), Capabilities: uint64(field(12)) | uint64(field(32))<<32}
	return reply[:n], nil
}

// encode lays out structures of the protocol, which have no hidden padding.
func encode(parts ...any) (message []byte) {
	for _, part := range parts {
		message, _ = binary.Append(message, order, part) // It fails only for a type of no fixed size.
	}
	return message
}

// serve starts to answer requests, beginning with some that an earlier program has read.
func (v *device) serve(inherited [][]byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, message := range inherited {
		v.busy++
		v.serving.Go(func() {
			if v.answer(message); v.answered() {
				v.read()
			}
		})
	}
	v.addReader()
}

// addReader is called with the lock.
func (v *device) addReader() {
	v.readers++
	v.serving.Go(v.read)
}

// read runs in a goroutine that has been counted as a reader.
func (v *device) read() {
	for more := true; more; {
		buffer := v.buffers.Get().(*[]byte)
		n, err := unix.Read(v.input, *buffer)
		switch {
		case n <= 0:
			v.buffers.Put(buffer)
			more = v.readNothing(err)
		case n <= smallMessage: // The request may take long, and should not hold a large buffer.
			message := bytes.Clone((*buffer)[:n])
			v.buffers.Put(buffer)
			more = v.handle(message)
		default:
			more = v.handle((*buffer)[:n])
			v.buffers.Put(buffer)
		}
	}
}

// readNothing, handle and answered report whether their caller is a reader afterwards.
func (v *device) readNothing(err error) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err == unix.EINTR || err == unix.ENOENT || err == nil && !v.paused:
		return true
	case err == unix.ENODEV || err == unix.ECONNABORTED:
		v.end()
	case err != nil:
		slog.Error("cannot read from the kernel", "error", err)
		v.end()
	}
	v.readers--
	return false
}

func (v *device) handle(message []byte) bool {
	switch order.Uint32(message[4:]) {
	case opForget, opBatchForget, opInterrupt: // These never wait, and the kernel may send any number.
		v.answer(message)
		return true
	}
	v.mu.Lock()
	if v.busy, v.readers = v.busy+1, v.readers-1; v.readers == 0 && !v.paused {
		v.addReader()
	}
	v.mu.Unlock()
	v.answer(message)
	return v.answered()
}

// maxReaders bounds the threads that wait for a request.
var maxReaders = min(max(runtime.GOMAXPROCS(0), 2), 16) + 1

// Readers returns how many threads of a mount may be waiting for the kernel's next request. Go counts each as running until
// it notices the wait, which holds other goroutines up. So a program that serves a mount is faster with GOMAXPROCS higher by this.
func Readers() int { return maxReaders }

func (v *device) answered() (reader bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.busy--
	if reader = !v.paused && v.readers < maxReaders; reader {
		v.readers++
	}
	return reader
}

func (v *device) answer(message []byte) {
	header, body := make([]byte, outHeaderSize), chunkio.GetBuffer(replyRoom(message))
	defer chunkio.PutBuffer(body)
	n, code := v.protocol.HandleRequest([][]byte{message}, [][]byte{header, body})
	var err error
	if !code.Ok() {
		err = v.write(encode(gofuse.OutHeader{Length: outHeaderSize, Status: -int32(code), Unique: order.Uint64(message[8:])}))
	} else if n > 0 {
		err = v.write(header, body[:n-outHeaderSize])
	}
	if err != nil && err != unix.ENOENT && err != unix.ENODEV { // Those mean that nobody waits for the reply.
		slog.Error("the kernel refuses a reply", "opcode", order.Uint32(message[4:]), "error", err)
	}
}

// replyRoom returns the most that the reply to a request can have after its header.
func replyRoom(message []byte) int {
	field := func(offset int) int { return int(order.Uint32(message[inHeaderSize+offset:])) }
	switch order.Uint32(message[4:]) {
	case opRead, opReadDir, opReadDirPlus:
		return field(16)
	case opGetXattr, opListXattr:
		return max(field(0), smallMessage)
	case opIoctl:
		return field(28) + smallMessage
	}
	return smallMessage
}

// write sends the kernel one message.
func (v *device) write(parts ...[]byte) (err error) {
	if closed := v.conn.Control(func(fd uintptr) {
		for err = unix.EINTR; err == unix.EINTR; {
			_, err = unix.Writev(int(fd), parts)
		}
	}); closed != nil {
		return unix.ENODEV
	}
	return err
}
