package webhdfs

import (
	"bufio"
	"encoding/json"
)

type object = map[string]any

// send replies with an object of one member, as most operations do.
func (r *request) send(name string, value any) error {
	r.out.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(r.out).Encode(object{name: value})
}

// An array is a reply that holds a JSON array of any length.
type array struct {
	out       *bufio.Writer // Its errors stick, and Flush returns them.
	separator string
}

// beginArray starts a reply with the JSON that comes before its array.
func (r *request) beginArray(before string) *array {
	r.out.Header().Set("Content-Type", "application/json")
	a := &array{out: bufio.NewWriterSize(r.out, 32<<10)}
	_, _ = a.out.WriteString(before + "[")
	return a
}

func (a *array) add(value any) error {
	_, _ = a.out.WriteString(a.separator)
	a.separator = ","
	return json.NewEncoder(a.out).Encode(value)
}

func (a *array) end(after string) error {
	_, _ = a.out.WriteString("]" + after + "\n")
	return a.out.Flush()
}
