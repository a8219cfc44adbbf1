package s3

import (
	"io"
	"net/http"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// The front end is written for fasthttp. A gateway's port speaks net/http, which bounds how long a client
// may stall, tells when it has gone, and asks for a body only when that is read. This file joins the two.

// routed gives the front end what its own router would have.
type routed struct {
	fiber.Ctx
	r *request
}

func (c routed) Params(string, ...string) string { return c.r.bucket }
func (c routed) Path(...string) string           { return "/" + c.r.bucket + "/" + c.r.key }

func (c routed) Scheme() string {
	if c.r.in.TLS != nil {
		return "https"
	}
	return "http"
}

// exchange has the front end run a controller, and sends its reply. It fails if that is not whole.
func (r *request) exchange(controller controllers.Controller) error {
	var fast fasthttp.RequestCtx
	fast.Init(&fasthttp.Request{}, nil, nil)
	fast.Response.Header.SetNoDefaultContentType(true)
	head := &fast.Request.Header
	head.SetNoDefaultContentType(true)
	head.SetMethod(r.in.Method)
	head.SetHost(r.in.Host)
	head.SetRequestURI(r.rawPath() + "?" + r.in.URL.RawQuery)
	for name, values := range r.in.Header {
		for _, value := range values {
			head.Add(name, value)
		}
	}
	pooled := r.handler.app.AcquireCtx(&fast)
	defer r.handler.app.ReleaseCtx(pooled)
	c := routed{pooled, r}
	fast.URI().SetPath(r.in.URL.Path) // The front end escapes it again to check the signature.
	utils.ContextKeyRegion.Set(c, r.handler.Region)
	utils.ContextKeyParsedAcl.Set(c, auth.ACL{})
	if err := controllers.ProcessController(c, controller, "", &controllers.Services{}); err != nil {
		return err
	}
	return r.send(&fast.Response)
}

// rawPath returns the path as it was sent and signed.
func (r *request) rawPath() string {
	if path, _, _ := strings.Cut(r.in.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.in.URL.EscapedPath()
}

func (r *request) send(response *fasthttp.Response) error {
	defer response.ResetBody() // That closes a download.
	// net/http asks for no empty body. Some releases of botocore then misread the connection's next reply, and wait for a minute.
	if r.in.ContentLength == 0 && strings.EqualFold(r.in.Header.Get("Expect"), "100-continue") {
		r.out.WriteHeader(http.StatusContinue)
	}
	header := r.out.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	for name, value := range response.Header.All() { // Clients take the names of metadata in the case that they come in.
		header[string(name)] = append(header[string(name)], string(value))
	}
	r.out.WriteHeader(response.StatusCode())
	if r.in.Method == http.MethodHead || response.StatusCode() == http.StatusNotModified {
		return nil
	}
	return response.BodyWriteTo(r.out)
}

// attachBody lets the front end read at most limit bytes of the request's body.
func (r *request) attachBody(c fiber.Ctx, limit int64) {
	if r.in.ContentLength != 0 {
		c.Request().SetBodyStream(&body{r: r, left: limit}, int(r.in.ContentLength))
	}
}

// body has only errors that are S3's, since the front end takes io.ErrUnexpectedEOF for the proper end.
type body struct {
	r    *request
	from io.Reader // Nil until the first read, which the front end makes only for a good signature.
	left int64
}

func (b *body) Read(p []byte) (int, error) {
	if b.from == nil {
		if err := b.r.takeSlot(); err != nil {
			return 0, err
		}
		b.from = gateway.NewUpload(b.r.out, b.r.in, gateway.MaxIdle)
	}
	n, err := b.from.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, s3err.GetAPIError(s3err.ErrContentLengthMismatch)
	} else if err != nil && err != io.EOF {
		return n, s3err.GetAPIError(s3err.ErrIncompleteBody)
	}
	return n, err
}
