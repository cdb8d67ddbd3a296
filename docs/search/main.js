// Search that works from disk. MkDocs' own uses a worker and a request, which browsers refuse there.
(async () => {
  const results = document.getElementById("mkdocs-search-results");
  const query = new URLSearchParams(location.search).get("q");
  if (!results || !query) return;
  document.getElementById("mkdocs-search-query").value = query;

  const load = (src) =>
    new Promise((onload) =>
      document.head.append(Object.assign(document.createElement("script"), { src, onload })),
    );
  await Promise.all([load("search/lunr.js"), load("search/sections.js")]);
  const index = lunr(function () {
    this.field("title", { boost: 5 });
    this.field("text");
    SECTIONS.forEach((section, id) => this.add({ ...section, id }));
  });

  const found = index.query((wanted) =>
    lunr.tokenizer(query).forEach((word) => wanted.term(lunr.trimmer(word))),
  );
  results.replaceChildren(found.length ? "" : "Nothing was found.");
  for (const { ref } of found) {
    const { title, text, location: href } = SECTIONS[ref];
    const [heading, link, summary] = ["h3", "a", "p"].map((tag) => document.createElement(tag));
    heading.append(Object.assign(link, { href, textContent: title }));
    results.append(heading, Object.assign(summary, { textContent: text.slice(0, 200) }));
  }
})();
