package webhdfs

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

func (r *request) getXattrs() error {
	encoding := r.words("encoding", "TEXT", "HEX", "BASE64")
	if r.invalid != nil {
		return r.invalid
	}
	values, err := r.client.Xattrs(r.ctx, r.path)
	if err != nil {
		return err
	}
	names := r.params["xattr.name"]
	if names == nil {
		names = slices.Sorted(maps.Keys(values))
	}
	xattrs := []object{}
	for _, name := range names {
		value, ok := values[name]
		if !ok {
			return ioException.errorf("%s has no attribute %q", r.path, name)
		}
		xattrs = append(xattrs, object{"name": name, "value": encodeValue(value, strings.Join(encoding, ""))})
	}
	return r.send("XAttrs", xattrs)
}

// listXattrs sends the array as a string of JSON, as the protocol has it.
func (r *request) listXattrs() error {
	values, err := r.client.Xattrs(r.ctx, r.path)
	if err != nil {
		return err
	}
	names, err := json.Marshal(append([]string{}, slices.Sorted(maps.Keys(values))...))
	if err != nil {
		return err
	}
	return r.send("XAttrNames", string(names))
}

func (r *request) setXattr() error {
	r.require("xattr.name")
	name, flags := r.text("xattr.name"), r.words("flag", "CREATE", "REPLACE")
	value, err := decodeValue(r.text("xattr.value"))
	if err != nil {
		r.refuse("the parameter xattr.value is malformed: %v; put text that starts with 0x or 0s in double quotes", err)
	}
	return r.change(func(file changeable) error {
		if len(flags) == 1 {
			values, err := file.Xattrs()
			if err != nil {
				return err
			}
			if _, exists := values[name]; exists && flags[0] == "CREATE" {
				return ioException.errorf("%s already has the attribute %q: use flag=REPLACE", r.path, name)
			} else if !exists && flags[0] == "REPLACE" {
				return ioException.errorf("%s has no attribute %q: use flag=CREATE", r.path, name)
			}
		}
		return file.SetXattr(name, value)
	})
}

func (r *request) removeXattr() error {
	r.require("xattr.name")
	return r.change(func(file changeable) error { return file.RemoveXattr(r.text("xattr.name")) })
}

// encodeValue falls back on base64 for bytes that JSON would alter. The prefix
// tells the client.
func encodeValue(value []byte, encoding string) string {
	switch {
	case encoding == "HEX":
		return "0x" + hex.EncodeToString(value)
	case encoding == "BASE64" || !utf8.Valid(value):
		return "0s" + base64.StdEncoding.EncodeToString(value)
	}
	return `"` + string(value) + `"`
}

func decodeValue(text string) ([]byte, error) {
	switch {
	case len(text) < 2:
	case text[0] == '"' && text[len(text)-1] == '"':
		text = text[1 : len(text)-1]
	case strings.EqualFold(text[:2], "0x"):
		return hex.DecodeString(text[2:])
	case strings.EqualFold(text[:2], "0s"):
		return base64.StdEncoding.DecodeString(text[2:])
	}
	return []byte(text), nil
}
