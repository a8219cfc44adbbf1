package dashboard

import (
	"cmp"
	"net/http"
	"strconv"
)

// neighbours has the links to the pages beside one of a list. Each is empty unless
// that page has rows.
type neighbours struct{ Previous, Next string }

var badPosition = problem(http.StatusBadRequest, message{
	Heading: "Bad address", Text: "The value of “from” must be a whole number. Take it out to start at the beginning.",
})

// position returns where a paged list is to start.
func position(r *http.Request) (uint64, bool) {
	from, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("from"), "0"), 10, 63)
	return from, err == nil
}
