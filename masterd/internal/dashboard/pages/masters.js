// Takes the login along when a link to another master is followed. A cookie is for one
// host, so the token is posted there, which keeps it out of addresses, logs and the
// history. It is fetched ahead, since this master may be gone when it is needed.
{
  let token = "";
  fetch("/token", { method: "POST" }).then(async reply => { if (reply.ok) token = await reply.text(); }).catch(() => {});
  document.addEventListener("click", event => {
    const link = event.target.closest("a.master");
    if (!link || !token) return;
    event.preventDefault();
    const form = Object.assign(document.createElement("form"), { method: "post", action: link.href, hidden: true });
    if (event.ctrlKey || event.metaKey || event.shiftKey) form.target = "_blank";
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "token", value: token }));
    document.body.append(form);
    form.submit();
    form.remove();
  });
}
