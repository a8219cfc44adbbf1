/* Usage: nfs_listing URL DIR FILE...
 * Prints the names in DIR of the export at URL. They come in batches, and after each
 * reply of the server it removes the next FILE, which is a local path. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include <nfsc/libnfs.h>

static void listed(int status, struct nfs_context *nfs, void *dir, void *unused) {
	if (status) {
		fprintf(stderr, "%s\n", nfs_get_error(nfs));
		exit(1);
	}
	for (struct nfsdirent *entry; (entry = nfs_readdir(nfs, dir));)
		puts(entry->name);
	exit(0);
}

int main(int argc, char **argv) {
	struct nfs_context *nfs = nfs_init_context();
	struct nfs_url *url = argc > 2 ? nfs_parse_url_dir(nfs, argv[1]) : NULL;
	if (url && !nfs_mount(nfs, url->server, url->path) && !nfs_opendir_async(nfs, argv[2], listed, NULL)) {
		for (char **file = argv + 3;;) {
			struct pollfd socket = {nfs_get_fd(nfs), nfs_which_events(nfs)};
			if (poll(&socket, 1, -1) < 0 || nfs_service(nfs, socket.revents))
				break;
			if (socket.revents & POLLIN && *file && unlink(*file++)) {
				perror(file[-1]);
				return 1;
			}
		}
	}
	fprintf(stderr, "%s\n", nfs_get_error(nfs));
	return 1;
}
