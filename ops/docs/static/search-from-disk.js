// Sphinx's search fetches each page that it finds, to show an excerpt. A browser forbids that in a site that was opened
// from disk, but it does load scripts. So there, each page is read from the script that plain_pages.py writes beside it.

if (location.protocol === "file:") {
  window.fetch = (url) =>
    new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = `${url}.js`;
      script.onload = () => resolve(new Response(window.loadedPage));
      script.onerror = reject;
      document.head.append(script);
    });
}
